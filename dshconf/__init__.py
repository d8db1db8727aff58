"""A declarative coding-agent harness on Hydra."""

# Nothing is imported here: under `python -m` the workspace is still on sys.path at this point.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from dshconf.apps.api import *  # noqa: F403
    from dshconf.apps.sweep_api import *  # noqa: F403
    from dshconf.apps.tune_api import *  # noqa: F403
    from dshconf.util.version import __version__ as __version__


def __getattr__(name: str) -> object:
    import importlib

    if name == "__version__":
        return importlib.import_module("dshconf.util.version").__version__
    if name in ("sweep", "rescore", "report", "scan", "estimate", "SweepResult"):
        return getattr(importlib.import_module("dshconf.apps.sweep_api"), name)
    if name == "tune":
        return importlib.import_module("dshconf.apps.tune_api").tune
    if name in ("Scorer", "Submission"):
        return getattr(importlib.import_module("dshconf.experiments.scoring.base"), name)
    if name in ("Tagger", "TrialLog"):
        return getattr(importlib.import_module("dshconf.experiments.tags.base"), name)
    if name[0].isupper() or name in ("run", "arun", "stream", "agent_for"):
        return getattr(importlib.import_module("dshconf.apps.api"), name)
    raise AttributeError(f"module 'dshconf' has no attribute {name!r}")
