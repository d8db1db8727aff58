# The agent in a browser. Try: dshconf web port=3081
_target_: dshconf.apps.web.app.Web
port: 3080 # 0 takes any free one
host: 127.0.0.1
public_names: [] # the names that other machines reach this one by; a host beyond loopback needs one
browser: true # open one, where there is a screen
idle: 1800 # seconds after which a session with no turn and no job is closed, so that a terminal can resume it
megabytes: 24 # the largest message, with its images
placeholder: (your task) # stands for the message in the composition view
formats: # of an export, by file ending
  md: {_target_: dshconf.apps.cli.export.Markdown}
  html: {_target_: dshconf.apps.cli.export.Html}
  json: {_target_: dshconf.apps.cli.export.Atif}
