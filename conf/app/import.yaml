# Read a log of the official harness. Try: dshconf import session.jsonl.zstd out=official.yaml
_target_: dshconf.apps.cli.import_dsh.Import
overrides: [profile=minimal]
notes:
  no_output: (no output)
  missing_image: "[An image was here. It is no longer available.]"
