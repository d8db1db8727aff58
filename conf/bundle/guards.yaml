# @package _global_
# Try: dshconf +bundle=[guards] plugins.repeats.every=5
plugins:
  stale_edits:
    _target_: dshconf.plugins.stale_edits.StaleEdits
    tools: [editor]
    max_file: 1000000
    max_diff: 4000
    notes:
      changed: "Error: {{ path }} has changed since you last saw it, so it was not edited. View it, then edit again."
      shown: |-
        Error: {{ path }} has changed since you last saw it, so it was not edited. Edit again, allowing for this change:
        {{ diff }}
  spill:
    _target_: dshconf.tools.spill.Spill
    max_output: 24000
    max_file: 8000000
    max_total: 500000000
    exempt: [bash, editor, jobs, grep, web_fetch, skills]
    notes:
      gap: "[{{ bytes }} bytes left out]"
      saved: >-
        [{{ 'The whole output is' if kept == size else 'The first %d of %d bytes are' % (kept, size) }} in {{ path }}]
      unsaved: "[The rest could not be saved. Ask for less at a time.]"
  repeats:
    _target_: dshconf.plugins.repeats.Repeats
    every: 3
    exempt: [jobs, terminal]
    notes:
      reminder: >-
        [You have made the same {{ tool }} call {{ times }} times in a row, with the same result. Unless you are waiting
        for something, try another approach or say what is in the way.]
