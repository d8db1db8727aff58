# Wake-ups, for the agent and as /schedule. Try: dshconf tools.schedule.max_wait=60
schedule:
  _target_: dshconf.plugins.schedule.tool.Schedules
  name: schedule
  max_waiting: 20
  min_interval: 60
  max_wait: 3600 # seconds for which a one-shot run, a trial or a subagent stays for one
  description: Get a message later, even after you have answered.
  parameters:
    when: in 10m, at 14:30, at 2030-01-31 09:00 or every 1h
  notes:
    line: "{{ schedule.id }}: {{ due }}{{ ', then every ' ~ every if every else '' }}: {{ schedule.text | truncate(200) }}"
    added: |-
      Set wake-up {{ line }}
      {%- if too_late %}

      This run ends before then, so it fires only if the session is resumed.
      {%- elif by == 'agent' %}

      To wait for it, just end your reply.
      {%- endif %}
    fired: |-
      [Wake-up {{ schedule.id }}] {{ schedule.text }}
      [{{ 'You' if schedule.by == 'agent' else 'The user' }} scheduled this. It is now {{ now }}{{ ', ' ~ late ~ ' late' if late else '' }}.
      {{- ' It repeats until it is cancelled with ' ~ tool ~ '.' if schedule.every else '' }}]
    cancelled: Cancelled wake-up {{ id }}.
    none: There are no wake-ups.
    unknown: "Give the id of a wake-up. Waiting: {{ ids | join(', ') or 'none' }}."
    bad_time: Give the time as in 10m, at 14:30, at 2030-01-31 09:00 or every 1h30m. A time zone is UTC or an offset such as +02:00.
    bad_message: A wake-up needs a message, of at most {{ longest }} characters.
    out_of_range: The time must be in the next {{ days }} days. It is now {{ now }}.
    too_often: The shortest interval is {{ shortest }}.
    too_many: "{{ most }} wake-ups are waiting already. Cancel one."
