# @agent false
# Rebuild a sweep's report, or compare two sweeps. Try: dshconf report runs/main runs/branch gate=true
defaults: [_taggers, _self_]
_target_: dshconf.apps.cli.report.Report
transcripts: 1000  # the most that the page embeds
megabytes: 50  # and the most log that it reads for them
gate: false  # exit with 1 if a variant is worse than its baseline
