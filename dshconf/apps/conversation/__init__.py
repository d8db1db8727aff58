"""The driver of an interactive session, which the chat, the web UI and the ACP server share."""
