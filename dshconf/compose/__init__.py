"""From command-line overrides to a merged tree of Hydra targets."""
