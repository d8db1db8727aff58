import gc

import pytest

from dshconf.apps.cli.main import dispatch


@pytest.fixture
def command(capsysbinary, workspace, monkeypatch):
    """Run a command in this process; returns its stdout."""
    monkeypatch.chdir(workspace)

    def command(*args):
        capsysbinary.readouterr()
        assert dispatch([*map(str, args)]) == 0
        return capsysbinary.readouterr().out.decode()

    yield command
    gc.unfreeze()
