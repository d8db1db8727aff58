# What changes when another harness is the whole agent: it gets the task as it is, and the user reads its errors.
defaults: [/tools/_other_agent@_here_, _self_]
notes:
  task: "{{ task }}"
  asks: "The agent asks for this. It stays in the sandbox either way.{{ ' It says: ' ~ reason if reason }}"
  missing: "cannot run {{ program }}: {{ problem }}. Install it where the sandbox can see it."
  no_key: "the agent has no key; set {{ variable }}"
  our_key: "{{ variable }} holds our own model's key, which another agent is never given; make it one of its own"
  offline: the network is off, so the agent could not reach its model
  unpriced: limits.cost cannot be kept without the agent's prices
