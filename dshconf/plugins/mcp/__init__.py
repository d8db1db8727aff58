"""The tools, resources and prompts of Model Context Protocol servers."""
