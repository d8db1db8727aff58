_target_: dshconf.apps.cli.run.Run
result_lines: 6 # shown of a tool's result
diff_lines: 40
recalled_steps: 10 # shown when the chat opens a session that has a past
notify_after: 10 # the chat calls you after a turn of this many seconds, and for each question; null: never
