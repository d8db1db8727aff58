"""Brings a config that an earlier release stored, in a log, a sweep or a dump, up to date."""

from typing import Any

MOVED = {
    "dshconf.apps.demo.Demo": "dshconf.apps.cli.demo.Demo",
    "dshconf.apps.doctor.Doctor": "dshconf.apps.cli.doctor.Doctor",
    "dshconf.apps.export.Atif": "dshconf.apps.cli.export.Atif",
    "dshconf.apps.export.Export": "dshconf.apps.cli.export.Export",
    "dshconf.apps.export.Html": "dshconf.apps.cli.export.Html",
    "dshconf.apps.export.Markdown": "dshconf.apps.cli.export.Markdown",
    "dshconf.apps.import_dsh.Import": "dshconf.apps.cli.import_dsh.Import",
    "dshconf.apps.replay.Replay": "dshconf.apps.cli.replay.command.Replay",
    "dshconf.apps.report.Report": "dshconf.apps.cli.report.Report",
    "dshconf.apps.request.ShowRequest": "dshconf.apps.cli.request.ShowRequest",
    "dshconf.apps.rewind.Rewind": "dshconf.apps.cli.rewind.Rewind",
    "dshconf.apps.run.Run": "dshconf.apps.cli.run.Run",
    "dshconf.apps.sessions.Sessions": "dshconf.apps.cli.sessions.Sessions",
    "dshconf.apps.show.Show": "dshconf.apps.cli.show.Show",
    "dshconf.apps.trace.Trace": "dshconf.apps.cli.trace.Trace",
    "dshconf.experiments.isolation.Isolation": "dshconf.experiments.sweep.isolation.Isolation",
    "dshconf.experiments.member.Member": "dshconf.experiments.sweep.trial_state.TrialState",
    "dshconf.plugins.other_agents.acp.AcpAgent": "dshconf.plugins.subagents.external.acp.AcpAgent",
    "dshconf.plugins.other_agents.codex.Codex": "dshconf.plugins.subagents.external.codex.Codex",
    "dshconf.plugins.search_providers.Brave": "dshconf.tools.search_providers.Brave",
    "dshconf.plugins.search_providers.SearXNG": "dshconf.tools.search_providers.SearXNG",
    "dshconf.plugins.spill.Spill": "dshconf.tools.spill.Spill",
    "dshconf.prompt.Prompt": "dshconf.toolbox.prompt.Prompt",
    "dshconf.sweep.app.Sweep": "dshconf.apps.cli.sweep.Sweep",
    "dshconf.sweep.check.Check": "dshconf.apps.cli.check.Check",
    "dshconf.world.bubblewrap.Bubblewrap": "dshconf.world.sandbox.bubblewrap.Bubblewrap",
    "dshconf.world.container.Container": "dshconf.world.remote.container.Container",
    "dshconf.world.landlock.Landlock": "dshconf.world.sandbox.landlock.Landlock",
    "dshconf.world.local.Local": "dshconf.world.local.world.Local",
    "dshconf.world.seatbelt.Seatbelt": "dshconf.world.sandbox.seatbelt.Seatbelt",
    "dshconf.world.ssh.Ssh": "dshconf.world.remote.ssh.Ssh",
}

# Release 0.1 provided these without a row.
_IMPLIED = {
    "inbox": "dshconf.loop.Inbox",
    "commands": "dshconf.commands.Commands",
    "grants": "dshconf.permissions.approval.Grants",
}

# Release 0.1 had neither this row nor this note.
_WORKSPACE = {
    "_target_": "dshconf.plugins.workspace.WorkspaceCheck",
    "notes": {
        "too_deep": "This did not run: a path may be at most {{ limit }} folders deep.",
        "copied": "The workspace is now {{ workspace }}, a copy of the earlier one. Work only in the copy.",
    },
}
_NO_BACKUP = "This did not run: it could destroy {{ paths | join(', ') }}, of which there is no backup."

# It sent these docstrings to the model in place of an empty description.
_DOCSTRINGS = {
    "dshconf.tools.jobs.Jobs": "Also a service: a front end lists `ctx.get(Jobs).jobs`.",
    "dshconf.tools.todo.Todo": "It keeps no state: the list is the `plan` of the newest result in the log.",
    "dshconf.plugins.plan.Plan": (
        "The mode, and the tool that ends it. The tool is always offered, so a switch leaves the prefix cached."
    ),
}

# It masked no secrets, and its sessions must not go on that way.
_SECRETS = {
    "_target_": "dshconf.plugins.secrets.plugin.SecretMasking",
    "files": [".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".flaskenv", ".dev.vars", ".secrets"],
    "templates": ["*example*", "*sample*", "*template*", "*.dist"],
    "skip": [".git", "node_modules", ".venv", "site-packages", "__pycache__"],
    "editors": ["editor"],
    "exempt": ["subagent", "todo", "ask_user", "plan"],
    "notes": {
        "command": "This did not run: {{ mask }} is a mask that you see in place of a secret, not its value. Let the "
        "program read the value from its variable or file, and change such a file with the editor or sed.",
        "edit": "Nothing was written: {{ mask }} is a mask that you see in place of a secret, and it cannot stand for "
        "its value here. Leave that text out of the edit, refer to the variable, or copy the file with a command.",
    },
}

# One rejected image failed every later turn of its sessions.
_REJECTIONS = {
    "_target_": "dshconf.plugins.rejections.Rejections",
    "notes": {
        "image": "[An image is left out here, because the provider rejected it.]",
        "message": "[This is left out, because the provider rejected it.]",
    },
}


def retargeted(node: Any) -> Any:
    """A copy of any part of a tree in which each `_target_` names its class's present place."""
    if isinstance(node, list):
        return [retargeted(child) for child in node]
    if not isinstance(node, dict):
        return node
    moved = {"_target_": MOVED.get(target, target)} if isinstance(target := node.get("_target_"), str) else {}
    return {key: retargeted(child) for key, child in node.items()} | moved


def _shipped(name: str) -> Any:
    from importlib import resources

    import yaml

    return yaml.safe_load((resources.files("dshconf.conf") / name).read_text())


def _add_sandbox_settings(tree: dict[str, Any]) -> None:
    """Release 0.1 guarded git by mounts and showed the home folder. Its sessions get today's settings for both."""
    plugins, policy, rows = tree["plugins"], tree.get("permissions"), _shipped("bundle/rules.yaml")["plugins"]
    plugins.setdefault("git", rows["git"])
    if isinstance(policy, dict) and policy.get("_target_") == "dshconf.permissions.policy.Policy":
        policy.setdefault("home_readable", _shipped("permissions/_policy.yaml")["home_readable"])
    if isinstance(old := plugins.get("rules"), dict) and old.get("_target_") == (new := rows["rules"])["_target_"]:
        old.setdefault("repository", new["repository"])
        old["notes"] = new["notes"] | old.get("notes", {})
        old["programs"] = {"textual": new["programs"]["textual"]} | old.get("programs", {})
        if old.get("arguments", {}).get("editor") == {"path": "path"}:
            old["arguments"]["editor"] = new["arguments"]["editor"]
        old.setdefault("arguments", {}).setdefault("terminal", new["arguments"]["terminal"])
    if isinstance(old := plugins.get("hooks"), dict) and isinstance(aliases := old.get("aliases"), list):
        aliases += [a for a in _shipped("bundle/hooks.yaml")["plugins"]["hooks"]["aliases"] if a["tool"] == "terminal"]


def migrated(tree: dict[str, Any]) -> dict[str, Any]:
    """A whole stored tree as this release builds it. A current tree comes back equal."""
    tree = dict(retargeted(tree))
    if isinstance(plugins := tree.get("plugins"), dict) and "loop" in plugins and "inbox" not in plugins:
        tree["plugins"] = {name: {"_target_": target} for name, target in _IMPLIED.items()} | plugins
        _add_sandbox_settings(tree)
        tree["plugins"].setdefault("secrets", retargeted(_SECRETS))
        tree["plugins"].setdefault("rejections", retargeted(_REJECTIONS))
        tree["plugins"].setdefault("workspace", retargeted(_WORKSPACE))
        tree["plugins"].setdefault("answer", _shipped("bundle/base.yaml")["plugins"]["answer"])
        tree["plugins"].setdefault("goal", _shipped("bundle/base.yaml")["plugins"]["goal"])
        tree.setdefault("output_schema", None)
        if isinstance(row := plugins.get("checkpoints"), dict) and isinstance(row.get("notes"), dict):
            row["notes"].setdefault("refused", _NO_BACKUP)
        if isinstance(row := plugins.get("mcp"), dict) and row.get("_target_") == "dshconf.plugins.mcp.plugin.Mcp":
            row["notes"] = _shipped("bundle/mcp.yaml")["plugins"]["mcp"]["notes"] | row.get("notes", {})
        if isinstance(limits := tree.get("limits"), dict) and limits.get("_target_") == "dshconf.plugins.limits.Limits":
            tree["limits"] = {"cost_ceiling": 10, "repeats": 30} | limits
        for rows in (tree.get("tools"), plugins):
            for row in rows.values() if isinstance(rows, dict) else ():
                if isinstance(row, dict) and str(row.get("_target_")) in _DOCSTRINGS and not row.get("description"):
                    row["description"] = _DOCSTRINGS[row["_target_"]]
    return tree
