# @package _global_
# `!COMMAND` in a conversation, which mounts this row when it is first used.
plugins:
  user_shell:
    _target_: dshconf.apps.conversation.user_shell.UserShell
    timeout: 1800
    notes:
      ran: |-
        [The user ran this in your shell: {{ command }}]
        {{ output or '(no output)' }}
