# @package _global_
# What follows an answer to a request that outlived its process. Chat, web and ACP use it unasked; add it to change it.
plugins:
  recovery:
    _target_: dshconf.apps.conversation.recovery.Recovery
    stateless: [editor, plan, web_fetch] # tools that rely on no earlier call, and do nothing before they ask
    notes:
      denied: "Error: the user denied this, so it was not done: {{ action }}"
      cut_off: Your last reply was cut off. Continue from where it stopped.
      not_run: >-
        Error: this call did not run. {{ "The user allowed it, but the" if allowed else "The" }} session had been reopened
        with {{ "other settings" if changed else "a new shell" }}, where it could have had another effect.
        Repeat it if it is still needed.
      ended: >-
        Error: the session was reopened while this call waited for the user, which ended the call part-way.
        The user has since {{ "allowed" if allowed else "denied" }} this, and it was not done: {{ action }}
      answered: >-
        [The session was reopened while this call waited for the user, so it went no further.]
        {% if answer %}Asked {{ question | tojson }}, the user answered: {{ answer }}{% else %}The user declined to answer.{% endif %}
