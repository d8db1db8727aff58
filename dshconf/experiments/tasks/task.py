"""A task, as every reader of suites describes it. `docs/tasks.md` has the format."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Literal, Protocol

import attrs
import msgspec

from dshconf.experiments.tasks.copies import Skip, scripts_digest, workspace_digest
from dshconf.experiments.tasks.pool import Pool
from dshconf.util.errors import ConfigError

TEST = "tests/test.sh"
SOLUTION = "solution/solve.sh"
TEST_FILES, TEST_PATCH = "tests/files", "tests/test.patch"
SOLUTION_FILES, SOLUTION_PATCH = "solution/files", "solution/solve.patch"

Evidence = Literal["junit", "jest", "go", "cargo", "unittest", "sympy", "exit"]

# The example tasks ask what they asked in 0.1, so they go by their hashes of then, and its sweeps can be continued.
_STORED_AS = {
    "4b2fff362976fe21": "8a303409e1d85abb",  # fix-pagination
    "24687d7c77c2f705": "db0a868600f4bf8f",  # merge-duplicate-customers
    "c91549ba6bf39cf7": "e2ea9def0da23d75",  # plan-rebuild
    "0258030997e0ef22": "d4ad00156eb9ae37",  # recover-journal
    "c9c0149328fa1c20": "d85ba17020f94174",  # rename-setting
    "c2a6382a3b26ab47": "31cdeaf0cf681ac2",  # repair-backup-script
    "afa6becf08b30758": "55d90cea51eb95e5",  # resolve-merge
    "76467d9d1115c2e9": "82046bde43a5a469",  # speed-up-bookings
    "011429eaa015370b": "a9b6ead26aa7975b",  # split-invoice
}


class NamedTests(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The `[tests]` table: a command whose report must show that the tests ran and passed."""

    command: Annotated[str, msgspec.Meta(min_length=1)]
    evidence: Evidence = "junit"
    must_pass: tuple[str, ...] = ()  # without any, every test must pass, and there must be one
    must_not_fail: tuple[str, ...] = ()  # these must run, and may be skipped
    allow_skipped: bool = False  # where no test is named
    output: str | None = None  # a regular expression that the command's output must hold
    restore: tuple[str, ...] = ()  # patterns of more files to put back first
    keep: tuple[str, ...] = ()  # patterns of files that are never put back


class Image(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A container image whose working folder holds the starting files."""

    name: str | None = None
    context: str | None = None  # a folder with a Dockerfile, which is built if `name` is not here
    tag: str | None = None  # of that build, from the folder's contents
    workdir: str | None = None  # default: the image's
    user: str | int | None = None
    cpus: float | None = None
    memory_mb: int | None = None


@attrs.frozen(kw_only=True)
class Task:
    """What the agent is asked, where its starting files come from, and how its work is scored."""

    name: str
    instruction: str
    origin: str = ""  # the real path of the starting files, if they are a folder; it need not exist
    withheld: tuple[str, ...] = ()  # the paths in `origin` that the agent does not get
    # The folder, file or bytes for each place in `folder`: `tests`, `solution` or a path in those.
    files: Mapping[str, Path | bytes] = attrs.Factory(dict)
    skip: Skip = lambda path: False  # what else stays out of the starting files
    repository: Path | None = None  # with `commit`, the source of the starting files
    commit: str | None = None  # with `environment` instead, the commit to which the image's repository is set
    environment: Image | None = None
    image: str | None = None  # one that `workspace` is mounted into
    setup: str | None = None  # a command that is run once, and whose result all trials start from
    installed: tuple[str, ...] = ()  # the real paths of folders of packages that stay readable inside a hidden one
    tests: NamedTests | None = None  # otherwise tests/test.sh is the verifier
    harbor: bool = False  # whether its scripts run from /tests and /solution, and write to /logs/verifier
    env: Mapping[str, Mapping[str, str]] = attrs.Factory(dict)  # for the "environment", "verifier" and "solution"
    network: bool = True
    predicted: bool = False  # whether a sweep writes its diffs as SWE-bench predictions
    model_written: bool = False  # whether a model wrote the instruction
    agent_seconds: float | None = None
    setup_seconds: float = 600
    verifier_seconds: float = 0  # 0 for the suite's default
    reward_range: tuple[float, float] | None = None  # None for the suite's default
    folder: Path = Path()  # our copy, which `staging.stage` makes on first use
    pool: Pool = attrs.field(factory=Pool, eq=False, repr=False)
    hashes: dict[str, str] = attrs.field(factory=dict, eq=False, repr=False)  # what `hash_of` has found

    def leaves_out(self, path: Path) -> bool:
        """Whether a path of `origin` stays out of the starting files."""
        return str(path) in self.withheld or self.skip(path)

    @property
    def bounds(self) -> tuple[float, float]:
        """The rewards for failing and for passing."""
        return self.reward_range or (0.0, 1.0)

    @property
    def verifiable(self) -> bool:
        return bool(self.tests) or self.has(TEST)

    @property
    def solvable(self) -> bool:
        return any(map(self.has, (SOLUTION, SOLUTION_PATCH, SOLUTION_FILES)))

    def has(self, place: str) -> bool:
        """Whether there is a file or a folder at that place of `tests` or `solution`."""
        top, _, rest = place.partition("/")
        if (self.folder / top).is_dir():
            return (self.folder / place).exists()
        if isinstance(source := self.files.get(top), Path):
            return (source / rest).exists()
        return any(f"{name}/".startswith(f"{place}/") for name in self.files)

    def digest(self) -> str:
        """A hash of all that decides a score."""
        facts: list[object] = [self.instruction, self.agent_seconds, self.verifier_seconds]
        facts += [[self.hash_of("workspace"), self.hash_of("tests")], *filter(None, [self.image])]
        image = self.environment and msgspec.structs.replace(self.environment, context=None)
        env = {phase: dict(values) for phase, values in self.env.items() if values and phase != "solution"}
        if any(more := [self.commit, image, self.setup, self.tests, env, not self.network]):
            facts.append(more)
        digest = hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]
        return _STORED_AS.get(digest, digest)

    def hash_of(self, part: str) -> str:
        """Of `workspace`, `tests` or `solution`, as it was when first asked for."""
        if part not in self.hashes:
            self.hashes[part] = self._hash_now(part)
        return self.hashes[part]

    def check_unchanged(self) -> None:
        for part, known in self.hashes.items():
            if self._hash_now(part) != known:
                raise ConfigError(f"task {self.name} has changed during the sweep: its {part} differs")

    def _hash_now(self, part: str) -> str:
        if part == "workspace" and os.path.isdir(self.origin):
            return workspace_digest(Path(self.origin), self.leaves_out)
        if isinstance(source := self.files.get(part), Path):
            return scripts_digest(source)
        total = hashlib.sha256()
        for place, content in sorted(self.files.items()):
            if place.startswith(f"{part}/"):
                data = content if isinstance(content, bytes) else content.read_bytes()
                total.update(os.fsencode(place.removeprefix(f"{part}/")) + b"\0" + hashlib.sha256(data).digest())
        return total.hexdigest()


@attrs.frozen
class Entry:
    """A task that a reader has found. Only those that are picked are loaded, but the secrets of all are hidden."""

    name: str
    load: Callable[[], Task]  # raises `ConfigError` for a malformed task
    secrets: tuple[str, ...] = ()  # the real paths outside the suite that could give its answer away


class SuiteReader(Protocol):
    """A kind of suite. It is a row under `readers`."""

    def read(self, suite: Path, skip: Skip) -> list[Entry]:
        """The tasks at that path, or none if it is not of this kind. `skip` says which paths are not the user's."""
