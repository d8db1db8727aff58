"""Code mode: the model writes a Python script in which the tools are functions."""
