"""What spares Hydra work must not change what it gives."""

import contextlib
import random

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import OverrideParseException

from dshconf.compose.composer import HydraComposer
from dshconf.compose.overrides import parse_override

PARTS = "a B null True FALSE inf NaN e 0 1 07 1_0 1e3 . / : - _ http://h:80/v1 range".split()  # noqa: SIM905


def test_a_plain_override_reads_as_in_hydra():
    pick, parser, compared = random.Random(0), OverridesParser.create(), 0
    for _ in range(600):
        key = pick.choice(["model", "a.b_c.d1", "null", "true.inf"])
        text = f"{key}={''.join(pick.choices(PARTS, k=pick.choice([1, 1, 2, 3])))}"
        with contextlib.suppress(OverrideParseException):
            theirs, ours = parser.parse_overrides([text])[0], parse_override(text)
            assert repr(vars(ours)) == repr(vars(theirs))
            compared += 1
    assert compared > 500


def test_a_defaults_list_may_interpolate(tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/ollama.yaml").write_text("chosen: true")
    (tmp_path / "mine.yaml").write_text("defaults: [config, {extra: '${model}'}, _self_]")
    config = HydraComposer((tmp_path,)).compose(["--config-name", "mine", "model=ollama"])
    assert config["extra"] == {"chosen": True}
