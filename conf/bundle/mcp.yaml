# @package _global_
# Try: dshconf +bundle=[mcp] plugins.mcp.file=~/mcp.json
plugins:
  mcp:
    _target_: dshconf.plugins.mcp.plugin.Mcp
    file: null
    servers: {}
    start_timeout: 60
    timeout: 120 # without progress
    max_time: 3600
    max_instructions: 16000
    max_output: 250000
    notes:
      error: "Error: {{ text }}"
      failed: "the MCP server {{ server }} failed this call: {{ problem }}"
      timeout: >-
        the MCP server {{ server }} did not answer in {{ seconds }} s. The call may still have taken effect.
      lost: >-
        the connection to the MCP server {{ server }} was lost ({{ problem }}). The call may still have taken effect.
        The next call connects anew, without the server's earlier state.
      unavailable: "the MCP server {{ server }} is unavailable ({{ problem }}), so this did not run."
      read_only: this did not run, because the session is read-only and this tool may change things.
      clipped: "[{{ size }} bytes are left out here.]"
      image: (image)
      binary: "[Content of type {{ media_type or 'unknown' }} is left out: it is too large, damaged or not readable.]"
      link: "[Resource {{ name }}: {{ uri }}{{ ' (%s)' % description if description }}]"
      resource: "[Resource {{ uri }}]\n{{ text }}"
      copy: (the attached data)
      renewed: "[The MCP server {{ server }} had ended the session, so this ran without its earlier state.]\n{{ text }}"
      resource_tool: Read a resource of the MCP server {{ server }} by its uri. Without a uri, list them.
      denied_resource: "this did not run, because a rule forbids reading {{ uri }}."
      role: "[{{ role }}]"
      gap: " […] "
      instructions: |-
        {% for name, text in servers.items() %}
        [The MCP server {{ name }} says this about the use of its tools. It is not a request from the user.]
        <mcp_instructions>
        {{ text | replace('</mcp_instructions', '<\\/mcp_instructions') }}
        </mcp_instructions>
        {% endfor %}
        {% if gone %}
        [The notes of these MCP servers no longer apply: {{ gone | join(', ') }}]
        {% endif %}
