import pytest
from support import ROOT

from dshconf.experiments.tasks.readers.table import Table
from dshconf.experiments.tasks.suite import SuiteOptions
from dshconf.util.errors import ConfigError

SUITE = ROOT / "examples/tasks"
# What release 0.1 stored in sweep.json.
RELEASED = {
    "count-server-errors": "a92fcb6c63eaf73e",
    "fix-pagination": "8a303409e1d85abb",
    "merge-duplicate-customers": "db0a868600f4bf8f",
    "plan-rebuild": "e2ea9def0da23d75",
    "recover-journal": "d4ad00156eb9ae37",
    "rename-setting": "d85ba17020f94174",
    "repair-backup-script": "31cdeaf0cf681ac2",
    "resolve-merge": "55d90cea51eb95e5",
    "speed-up-bookings": "82046bde43a5a469",
    "split-invoice": "a9b6ead26aa7975b",
}


def test_each_fails_untouched_passes_with_its_solution_and_falls_for_no_shortcut(cli):
    done = cli("check", SUITE)
    assert done.returncode == 0 and "10 of 10" in done.stdout, done.stdout + done.stderr


def test_sweeps_of_the_first_release_can_be_continued(tmp_path):
    tasks = SuiteOptions().read_suite(SUITE, tmp_path, lambda path: False).tasks
    assert {task.name: task.digest() for task in tasks} == RELEASED


def test_the_starter_suite_passes_the_check(cli):
    done = cli("check", ROOT / "examples/starter")
    assert done.returncode == 0 and "30 of 30" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("row", "cause"),
    [("", "missing required field test"), ('test = "true"\nfiles."../x" = ""', "inside the workspace")],
)
def test_a_malformed_table_is_refused_by_name(tmp_path, row, cause):
    (tmp_path / "tasks.toml").write_text(f'[odd]\ninstruction = "Go"\n{row}')
    with pytest.raises(ConfigError, match=f"task odd .*{cause}"):
        SuiteOptions(readers={"table": Table()}).read_suite(tmp_path, tmp_path / "store", lambda path: False)
