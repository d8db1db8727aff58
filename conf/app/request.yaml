# Print the first request and call no model. Try: dshconf request profile=minimal task=hello
_target_: dshconf.apps.cli.request.ShowRequest
placeholder: (your task)
