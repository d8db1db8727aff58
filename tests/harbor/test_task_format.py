import pytest
from harbor.models.task.task import Task
from suites import write

from dshconf.experiments.tasks.suite import SuiteOptions

OLDER = """version = "1.0"
[environment]
docker_image = "localhost/a"
memory = "2G"
storage = "10G"
allow_internet = false
[agent]
timeout_sec = 90
"""
NEWER = """schema_version = "1.4"
[environment]
cpus = 0.5
memory_mb = 512
workdir = "/srv"
network_mode = "public"
allow_internet = false
build_timeout_sec = 30
env = {A = "${A:-1}"}
[verifier]
timeout_sec = 20
env = {B = "2"}
"""


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("settings", ["", OLDER, NEWER])
def test_a_task_is_read_as_harbor_reads_it(settings, tmp_path):
    files = {"instruction.md": "<!-- CANARY 1 -->\n# canary 2\n\nDo it.\n# canary 3\n", "task.toml": settings}
    folder = write(tmp_path / "a", files | {"environment/Dockerfile": "FROM scratch", "tests/test.sh": "true"})
    [ours] = SuiteOptions().read_suite(folder, tmp_path, lambda path: False).tasks
    config, image = (theirs := Task(folder)).config, ours.environment
    wanted = config.environment

    assert ours.harbor and ours.instruction == theirs.instruction.strip()
    assert (ours.agent_seconds, ours.verifier_seconds) == (config.agent.timeout_sec, config.verifier.timeout_sec)
    assert (image.name, image.workdir) == (wanted.docker_image, wanted.workdir)
    assert (image.cpus, image.memory_mb) == (wanted.cpus, wanted.memory_mb)
    assert (ours.network, ours.setup_seconds) == (wanted.network_mode == "public", wanted.build_timeout_sec)
    assert (ours.env["environment"], ours.env["verifier"]) == (wanted.env, config.verifier.env)
