# @package _global_
# Try: dshconf +bundle=[telemetry] plugins.telemetry.endpoint=http://localhost:4318
plugins:
  telemetry:
    _target_: dshconf.plugins.telemetry.plugin.Telemetry
    endpoint: null # default: $OTEL_EXPORTER_OTLP_ENDPOINT, or http://localhost:4318
    headers: {}
    content: false # messages, tool arguments and results, error texts
    max_content: 32000 # characters of each
    grace: 0.5 # seconds that the exit may wait for a collector that is not known to be down
    providers: # gen_ai.provider.name by host; any other is named by its host
      api.deepseek.com: deepseek
      api.openai.com: openai
      api.anthropic.com: anthropic
      openrouter.ai: openrouter
