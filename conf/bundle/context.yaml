# @package _global_
# Compaction, /compact, and the facts that change. Try: dshconf plugins.compaction.trigger=0.5
plugins:
  compaction:
    _target_: dshconf.plugins.context.compaction.Compaction
    trigger: 0.85 # these four are shares of the window less the reply's part
    target: 0.6
    keep: 0.2
    summary: 0.15
    summary_bytes: 32000
    result_bytes: 1000
    reserve: 16000 # tokens for the reply, where model.max_tokens is not set
    use_model: true
    recoveries: 4
    notes:
      pruned: "\n[{{ 'Images were' if images else 'Part of this result was' }} dropped to save context.]\n\n"
      gap: " […] "
      line: "{{ role }}: {{ text }}"
      record: "This is a shortened record of your work so far.\n<record>\n{{ record }}\n</record>"
      summarise: |-
        Stop here and call no tool. Your context is about to be replaced by a summary, which you now write for yourself.
        In at most {{ words }} words, give all that you need to carry on:
        - the goal, and every constraint, preference and correction that the user gave
        - what is done: files changed, decisions and their reasons, what was checked and how
        - what you learnt: exact paths, names, commands and errors, and approaches that failed
        - what is in progress, what remains, and the next step
        Carry over what still matters from an earlier summary. Leave out project instructions, which will be repeated.
        {% if focus %}
        The user asks you to keep this above all: {{ focus }}
        {% endif %}
      summary: |-
        [The earlier conversation was replaced by this {{ 'summary' if by_model else 'partial record' }}. Carry on from it, and read a file again before you edit it.]
        {% for request in requests %}
        <user_said>
        {{ request }}
        </user_said>
        {% endfor %}
        {% for text in kept %}
        <kept>
        {{ text | trim }}
        </kept>
        {% endfor %}
        <summary>
        {{ summary }}
        </summary>
  environment: # silent under prompt.sections.environment=false
    _target_: dshconf.plugins.briefing.environment.Environment
    section: environment
    notes:
      date: "Today is {{ today.isoformat() }}."
      git: "Git is {{ 'on the branch ' ~ branch if branch else 'on no branch' }}."
      message: "[{{ facts | join(' ') }}]"
