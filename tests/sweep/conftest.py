import pytest
from suites import obey, rows

from dshconf.apps.cli.sweep import main
from dshconf.compose.composer import HydraComposer


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "suite").mkdir()
    return tmp_path / "suite"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs" / "out"


@pytest.fixture
def words(server, minimal, out):
    server.fallback = obey
    return [*minimal, f"out={out}", "retry_wait=0"]


@pytest.fixture
def sweep(words, out):
    """Run a sweep in this process; returns its rows."""

    def sweep(*more):
        assert main(["-m", *words, *more], HydraComposer()) == 0
        return rows(out)

    return sweep
