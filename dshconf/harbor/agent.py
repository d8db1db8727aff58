"""`harbor run --agent dshconf.harbor.agent:Dshconf`. The config is composed here, and runs in the container."""

# Harbor ships no types, and cannot be installed on Python 3.11.
# mypy: disable-error-code="import-not-found,import-untyped", allow-subclassing-any
from __future__ import annotations

import asyncio
import os
import re
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import NonZeroAgentExitCodeError
from harbor.agents.options import AgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field

from dshconf.compose.composer import HydraComposer
from dshconf.harbor import upload
from dshconf.harbor.runner import RunRequest
from dshconf.session import codec, store
from dshconf.session.config import Config
from dshconf.session.events import Fingerprint, TurnEnd, select
from dshconf.transcript.atif import trajectory
from dshconf.util.errors import ConfigError, Failure
from dshconf.util.home import find_key
from dshconf.util.version import __version__

_ROOT = "/installed-agent/dshconf"
_START = f"import sys; sys.path.insert(0, '{_ROOT}/lib'); from dshconf.harbor.runner import main; "
# Harbor only stops waiting at the time limit. Left alone, the agent would work on during the verification.
_STOP = f"""cd {_ROOT}; rm -f request.json; [ -e pid ] && kill -TERM "$(cat pid)" || exit 0
for _ in $(seq 100); do [ -e pid ] || exit 0; sleep 0.1; done; kill -KILL "$(cat pid)"; rm pid"""


class Options(AgentOptions):
    """The agent's settings in a Harbor job."""

    overrides: str | list[str] = Field(default="", description="Overrides, as on dshconf's command line.")
    packages: str | list[str] = Field(default="", description="More requirements to install beside dshconf.")
    python: str | None = Field(
        default=None, description="A Python in the container that has dshconf's dependencies. Nothing is downloaded."
    )


def _split(given: str | list[str]) -> list[str]:
    return shlex.split(given) if isinstance(given, str) else given


def _compose(options: Options, model: str | None = None) -> Config:
    overrides = ["--no-home-patch", "permissions=full-access", "+patch=[harbor]"]
    if model:
        provider, slash, name = model.partition("/")
        overrides += [f"model={provider}", f"model.name={name}"] if slash else [f"model.name={model}"]
    config = HydraComposer().compose([*overrides, *_split(options.overrides)])
    web = ("web_fetch", "web_search") if options.disable_web_search else ()
    return config.changed({"tools": {name: row for name, row in config["tools"].items() if name not in web}})


class Dshconf(BaseAgent):
    """The agent that Harbor installs and runs in a task's container."""

    capabilities = AgentCapabilities(atif=True, native_web_tools=True)
    options_model = Options
    options: Options

    @staticmethod
    def name() -> str:
        return "dshconf"

    def version(self) -> str:
        return __version__

    @classmethod
    def preflight(cls, kwargs: dict[str, Any] | None = None, env: Mapping[str, str] | None = None) -> None:
        """Refuse bad overrides before any container starts. The model is not known here, so any may fit them."""
        options, problems = cls.parse_options(kwargs, env), []
        for model in (None, *(f"{provider}/any" for provider in HydraComposer().options("model"))):
            try:
                _compose(options, model)
                return
            except ConfigError as error:
                problems.append(str(error))
        raise ValueError(problems[0])

    async def setup(self, environment: BaseEnvironment) -> None:
        config = _compose(self.options, self.model_name)
        self._secrets(config)  # a missing key is found before the slow part
        self._owner, machine = (await _run(environment, 'echo "$(id -u):$(id -g)" "$(uname -m)"')).split()[-2:]
        with tempfile.TemporaryDirectory() as scratch:
            await asyncio.to_thread(upload.add_code, Path(scratch), config)
            if not self.options.python:
                await asyncio.to_thread(upload.add_installer, Path(scratch), machine, _split(self.options.packages))
            await _run(environment, f"mkdir -p {_ROOT}", user="root")
            await environment.upload_dir(scratch, _ROOT)
        await _run(environment, f"chown -R {self._owner} {_ROOT}", user="root")
        if not self.options.python:
            await _run(environment, f"sh {_ROOT}/install.sh {_ROOT}")
        await _run(environment, self._python(_START))

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        config, logs = _compose(self.options, self.model_name), self.environment_logs_dir
        secrets = self._secrets(config)
        config = config.changed({"plugins.log.folder": str(logs / "sessions"), "prompt.folders": []})
        output = shlex.quote(str(logs / "dshconf.txt"))
        start = self._python(f"{_START}sys.exit(main('{_ROOT}'))")
        try:
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(msgspec.json.encode(RunRequest(instruction, config.tree, secrets)))
                await environment.upload_file(file.name, f"{_ROOT}/request.json")
            await _run(environment, f"chown {self._owner} {_ROOT}/request.json", user="root")
            await _run(environment, f"{start} </dev/null >{output} 2>&1 || {{ cat {output}; exit 1; }}")
        except asyncio.CancelledError:
            await environment.exec(_STOP, timeout_sec=30)
            raise

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Harbor calls it however the run ended, once the logs are here."""
        folder = self.logs_dir / "sessions"
        if not (entry := next((entry for entry in store.entries(folder) if not entry.is_subagent), None)):
            return
        paths = {path.stem: path for path in folder.glob("*.jsonl")}
        try:
            events = codec.read(Path(entry.path))
            document = trajectory(events, lambda child: codec.read(paths[child]) if child in paths else None)
        except Failure as error:  # the task can reach the log, and damage to it must not cost the verification
            self.logger.error("no trajectory: %s", error)
            return
        (self.logs_dir / "trajectory.json").write_bytes(msgspec.json.encode(document))
        totals = document["final_metrics"]
        context.n_input_tokens = totals.get("total_prompt_tokens")
        context.n_cache_tokens = totals.get("total_cached_tokens")
        context.n_output_tokens = totals.get("total_completion_tokens")
        context.cost_usd = totals.get("total_cost_usd")
        context.metadata = {
            "session": entry.id,
            "status": next(select(reversed(events), TurnEnd), TurnEnd("interrupted")).status,
            "fingerprint": msgspec.to_builtins(next(select(events, Fingerprint), None)),
        }

    def _python(self, code: str) -> str:
        return shlex.join([self.options.python or f"{_ROOT}/venv/bin/harness", "-I", "-c", code])

    def _secrets(self, config: Config) -> dict[str, str]:
        """The variables that the config names. Knowing them, the log keeps their values out."""
        named = re.findall(r"\$\{oc\.env:(\w+)\}", repr(config.saved()))
        secrets = {name: os.environ[name] for name in named if name in os.environ}
        for key, row in config.rows():
            if variable := row.get("key_env"):
                secrets[variable] = self.extra_env.get(variable) or find_key(variable)
                if not secrets[variable]:
                    raise ConfigError(f"{key} needs a key: export {variable} where harbor runs")
        return secrets


async def _run(environment: BaseEnvironment, command: str, user: str | None = None) -> str:
    done = await environment.exec(command, user=user)
    if done.return_code:
        said = f"{done.stdout or ''}{done.stderr or ''}".strip()[-2000:]
        raise NonZeroAgentExitCodeError(said or f"exit status {done.return_code} from: {command}")
    return done.stdout or ""
