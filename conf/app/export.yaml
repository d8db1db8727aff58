# @agent false
# Write a session as one document, or a sweep's trials as JSONL. Try: dshconf export last out=session.html
_target_: dshconf.apps.cli.export.Export
format: null # by the extension of out=, or else the default; for a sweep, messages
passing: false # of a sweep, only the trials that passed
default: markdown
extensions: {html: html, htm: html, json: atif}
formats:
  markdown:
    _target_: dshconf.apps.cli.export.Markdown
  html:
    _target_: dshconf.apps.cli.export.Html
  atif:
    _target_: dshconf.apps.cli.export.Atif
  messages:
    _target_: dshconf.apps.cli.export.Messages
