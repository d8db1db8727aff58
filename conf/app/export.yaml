# Write a session as one document. Try: dshconf export last out=session.html
_target_: dshconf.apps.cli.export.Export
format: null # by the extension of out=, or else the default
default: markdown
extensions: {html: html, htm: html, json: atif}
formats:
  markdown:
    _target_: dshconf.apps.cli.export.Markdown
  html:
    _target_: dshconf.apps.cli.export.Html
  atif:
    _target_: dshconf.apps.cli.export.Atif
