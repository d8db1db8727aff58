# @package _global_
# web_search on the Brave Search API. Try: BRAVE_API_KEY=... dshconf +bundle=[brave]
defaults: [/tools/web_search@tools, _self_]
plugins:
  search:
    _target_: dshconf.tools.search_providers.Brave
    base_url: https://api.search.brave.com/res/v1
    key_env: BRAVE_API_KEY
    timeout: 30
    params: {text_decorations: false, result_filter: web}
    notes:
      failed: "The search failed: {{ problem }}"
      refused: >-
        Brave Search answered HTTP {{ status }}.
        {{ 'Too many searches; try later.' if status == 429 else 'The key may be wrong, or the query over 50 words.' }}
