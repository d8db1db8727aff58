# Send a stored session to an OpenTelemetry collector. Try: dshconf trace last endpoint=http://localhost:4318
_target_: dshconf.apps.cli.trace.Trace
endpoint: null # null: as in plugins.telemetry
content: null
