# The agent in an editor that speaks the Agent Client Protocol. Give the editor: dshconf acp profile=standard
_target_: dshconf.apps.acp.app.Acp
mcp: mcp # the bundle that runs the MCP servers an editor passes; null ignores them
max_image_side: 2000 # pixels; a larger image is scaled down
kinds: {} # the editor's icon for a tool, in place of the tool's own choice. Try: +app.kinds.mcp__docs__find=search
modes: # plan, and the values of permissions.mode that the editor offers; null drops one
  plan: Change nothing until a plan is approved
  read-only: Read files and run commands, but change nothing
  workspace-write: Change the workspace, and ask before anything else
  full-access: No sandbox
unlisted: [replay, scripted, compatible, azure] # model options that the picker leaves out
login: false # only ask for the model's key on the terminal, and store it
notes: # what the model reads for a part of a message that is not plain text
  link: "[{{ name }}]({{ address }})"
  resource: |

    <attached from="{{ address }}">
    {{ text }}
    </attached>
