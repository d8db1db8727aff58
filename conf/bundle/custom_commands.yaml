# @package _global_
# /init, and a slash command for each Markdown file in these folders. Try: dshconf task=/init
plugins:
  custom_commands:
    _target_: dshconf.plugins.briefing.custom_commands.CustomCommands
    user: true
    user_folders: [commands, ~/.claude/commands] # a relative one starts at $DSHCONF_HOME
    folders: [.dshconf/commands, .claude/commands]
    parents: true # also above the workspace, up to the root of the repository
    texts:
      init: |-
        ---
        description: draft an AGENTS.md for this project
        argument-hint: [WHAT TO STRESS]
        ---
        Write an AGENTS.md in the workspace, for coding agents that are new to this project.

        First read the README, the build and CI files, some of the code and its tests, and any instructions that other
        agents have here (CLAUDE.md, .cursor/rules, .cursorrules, .github/copilot-instructions.md). If there is an
        AGENTS.md already, improve it, and keep all that still holds.

        Give what an agent cannot see at a glance: the exact commands to build, lint, run all tests and run one test;
        how the parts fit together; conventions that differ from the usual; and traps. Try the commands that are quick
        and harmless. State only what you found, with no general advice, no list of every file and no secret. Keep it
        under 60 lines, change no other file, and end by saying which commands you did not try.
    notes:
      message: |-
        {{ text }}{{ "\n\n[The shell commands marked with ! above were not run. Run those whose output you need.]" if has_shell }}
