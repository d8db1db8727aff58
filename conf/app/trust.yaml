# @agent false
# Review this project's .dshconf settings and .mcp.json. Try: dshconf trust | trust CODE | trust forget
_target_: dshconf.apps.cli.trust_project.TrustProject
