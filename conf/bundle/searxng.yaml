# @package _global_
# web_search on your own SearXNG. Try: dshconf +bundle=[searxng] plugins.search.base_url=http://localhost:8888
defaults: [/tools/web_search@tools, _self_]
plugins:
  search:
    _target_: dshconf.tools.search_providers.SearXNG
    base_url: ???
    timeout: 30
    params: {}
    notes:
      failed: "The search failed: {{ problem }}"
      refused: >-
        SearXNG answered HTTP {{ status }}.
        {{- ' The user must add json to search.formats in its settings.yml.' if status == 403 else '' }}
