# What a report looks for in each trial's log. See docs/tags.md
taggers:
  unknown_tool:
    _target_: dshconf.experiments.tags.taggers.FailedCall
    causes: [unknown_tool]
  bad_arguments:
    _target_: dshconf.experiments.tags.taggers.FailedCall
    causes: [bad_json, bad_arguments]
  failed_edit:
    _target_: dshconf.experiments.tags.taggers.FailedCall
    causes: [failed_edit, stale_edit, edit/not_found, edit/failed]
  timeout:
    _target_: dshconf.experiments.tags.taggers.FailedCall
    causes: [timeout]
  repeated_call:
    _target_: dshconf.experiments.tags.taggers.RepeatedCall
    exempt: [job]
  limit_hit:
    _target_: dshconf.experiments.tags.taggers.LimitHit
  context_overflow:
    _target_: dshconf.experiments.tags.taggers.ContextOverflow
  denied_action:
    _target_: dshconf.experiments.tags.taggers.DeniedAction
  no_change_made:
    _target_: dshconf.experiments.tags.taggers.NoChange
  ran_nothing:
    _target_: dshconf.experiments.tags.taggers.RanNothing
    title: finished without running anything
  said_done_but_failed:
    _target_: dshconf.experiments.tags.taggers.SaidDone
    admits: >-
      \b(I|we)(['’]m| am| was| were| have)? (still )?(could ?n[o'’]t|can ?not|can['’]t|unable|not able|failed|g[ai]ve up|did ?n[o'’]t (manage|finish))|\b(wasn['’]t able|unable to|still fail(s|ing)?)\b|无法|未能
