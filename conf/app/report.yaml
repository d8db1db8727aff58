# Rebuild a sweep's report.html and results.csv. Try: dshconf report runs/ablation
_target_: dshconf.apps.cli.report.Report
transcripts: 1000  # the most that the page embeds
megabytes: 50  # and the most log that it reads for them
