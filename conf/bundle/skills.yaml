# @package _global_
# Folders with a SKILL.md, loaded on demand. Try: dshconf 'plugins.skills.user_folders=[skills,~/.claude/skills]'
plugins:
  skills:
    _target_: dshconf.plugins.briefing.skills.Skills
    folders: [.agents/skills, .claude/skills, .dsh/skills]
    parents: true # also above the workspace, up to the root of the repository
    user: true
    user_folders: [skills, ~/.agents/skills] # a relative one starts at $DSHCONF_HOME
    catalogue_bytes: 16000
    max_bytes: 48000
    copy_bytes: 20000000
    name: skill
    description: Load the instructions of a listed skill.
    notes:
      catalogue: |-
        {% if skills %}
        [When a task fits one of these skills, load it with the {{ tool }} tool before you start.]
        {% endif %}
        {% for name, description in skills.items() %}
        - {{ name }}: {{ description }}
        {% endfor %}
        {% if gone %}
        [These skills are gone: {{ gone | join(', ') }}]
        {% endif %}
      loaded: |-
        [Follow the skill {{ name }}.{{ ' The files that it mentions are in %s.' % folder if folder }}{{ ' Too large to be there: %s.' % left_out[:20] | join(', ') if left_out }}]
        {{ body }}
      unknown: "There is no skill named {{ name }}. The skills are: {{ names | join(', ') }}."
      gap: " […] "
