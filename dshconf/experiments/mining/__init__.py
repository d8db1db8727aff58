"""Tasks made from a repository's past commits. `docs/mine.md` describes them."""
