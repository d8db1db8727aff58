"""The Python names that the docs of release 0.1 show stay where they show them."""

import importlib

import pytest

NAMES = {
    "": "ConfigError Tool ToolError World agent_for arun run stream",
    ".agent": "Turn",
    ".compose.composer": "HydraComposer",
    ".experiments.results": "read_manifest read_trials",
    ".kernel": "Context",
    ".loop": "DefaultLoop Inbox Step",
    ".models.base": "ModelCall",
    ".permissions.approval": "Approval Approver Verdict approved",
    ".permissions.effective": "planning unreadable",
    ".plugins.checkpoints.plugin": "Checkpoints",
    ".plugins.checkpoints.rewind": "open_timeline",
    ".plugins.context.gauge": "Gauge",
    ".plugins.subagents.base": "Assignment Report Spawned",
    ".plugins.subagents.local": "InProcess",
    ".session.codec": "read",
    ".session.events": "Event UserMessage",
    ".session.log": "Log",
    ".session.store": "delete entries find follow",
    ".toolbox": "Detour Output ToolCall",
    ".tools.jobs": "JobChanged Jobs",
    ".tools.web_search": "SearchProvider",
    ".transcript.atif": "trajectory",
    ".transcript.html": "blocks fragment stylesheet",
    ".transcript.view": "Transcript",
    ".world.base": "World",
    ".world.conformance": "verify",
    ".world.remote.channel": "Route",
}


@pytest.mark.parametrize("module", NAMES)
def test_the_names_are_there(module):
    found = importlib.import_module(f"dshconf{module}")
    assert [name for name in NAMES[module].split() if not hasattr(found, name)] == []
