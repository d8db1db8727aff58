import pytest
from scripted import bash, failure
from suites import add_task, messages, rows

import dshconf
from dshconf.experiments.results import read_manifest
from dshconf.experiments.sweep.progress import Progress
from dshconf.util.errors import ConfigError, Failure


def by_model(request):
    return "done" if messages(request, "tool") or request.json["model"] == "bad" else bash("touch done")


class Interrupting(Progress):
    def count(self, row, fresh=True):
        super().count(row, fresh)
        if self.done == 14:
            raise Failure("stopped")


@pytest.fixture
def given(words, server, suite):
    for number in range(7):
        add_task(suite, f"t{number}")
    server.fallback = by_model
    return *words, f"suite={suite}", "check=false", "adaptive=true", "dropping.first=4", "plugins.git=null"


def test_a_variant_that_is_behind_is_dropped_and_stays_so_after_a_restart(given, server, out):
    given = *given, "model.name=base,bad,good"
    with pytest.raises(Failure, match="stopped"):
        dshconf.sweep(*given, progress=Interrupting())
    decided = read_manifest(out).adaptive.dropped
    server.script(failure(500))
    result = dshconf.sweep(*given, progress=(progress := Progress()))
    assert read_manifest(out).adaptive.dropped == decided
    assert result.dropped == [{"variant": "model.name=bad", "after": 4, "leader": "model.name=base", "behind": 1}]
    assert len(result.rows) == progress.done == progress.total == 18
    assert not [caution for caution in result.cautions if "Not run" in caution or "different tasks" in caution]
    assert "dropped after 4 trials, 100 pts behind #1" in (out / "report.html").read_text()
    with pytest.raises(Failure, match="bad was dropped after 4 trials"):
        dshconf.report(out, gate=True)

    whole = dshconf.sweep(*given, adaptive=False)
    assert (len(whole.rows), whole.dropped, read_manifest(out).adaptive) == (21, [], None)


def test_it_runs_on_another_launcher(sweep, given, out, capsys):
    sweep(*given, "model.name=base,bad,good", "sample=5", "hydra/launcher=joblib", "hydra.launcher.n_jobs=1")
    assert "#2 dropped after 4 trials" in capsys.readouterr().out
    assert len(rows(out)) == 14


def test_what_cannot_be_raced_is_refused(given, words, server, out):
    refused = {
        "two variants": given,
        "all variants at once": [*given, "model.name=a,b", "hydra.sweeper.max_batch_size=1"],
        "needs a score": [*words, "task=x", "adaptive=true", "model.name=a,b"],
    }
    for problem, overrides in refused.items():
        with pytest.raises(ConfigError, match=problem):
            dshconf.sweep(*overrides)
    assert not server.requests and not out.exists()
