# @package _global_
# AGENTS.md and CLAUDE.md. See what the model gets with: dshconf request task=hi
plugins:
  instructions:
    _target_: dshconf.plugins.briefing.instructions.Instructions
    names: [AGENTS.md, CLAUDE.md, .claude/CLAUDE.md, AGENTS.local.md, CLAUDE.local.md]
    user: true # those in $DSHCONF_HOME
    parents: true # those above the workspace, up to the root of the repository
    nested: true # those of a folder below it, once a tool call names that folder
    max_bytes: 65536
    notes:
      message: |-
        {% if files %}
        [Follow these instructions. Each file covers its folder and replaces an earlier copy; a deeper file wins, and the user's own words win over all.]
        {% endif %}
        {% for file in files %}
        <instructions path="{{ file.path | e }}"{% if file.covers %} covers="{{ file.covers | e }}"{% endif %}>
        {{ file.text | replace('</instructions', '<\\/instructions') }}
        </instructions>
        {% if file.cut %}
        [That file was cut short. Read the rest if you need it.]
        {% endif %}
        {% endfor %}
        {% if gone %}
        [These instructions no longer apply: {{ gone | join(', ') }}]
        {% endif %}
