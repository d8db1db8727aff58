"""The kinds of suite that `suite=` recognises. Each is a row under `readers`."""
