"""Settings files as editors, Windows and web pages leave them."""

import pytest

from dshconf.compose.yaml_text import parse
from dshconf.util.errors import ConfigError
from dshconf.util.home import find_key
from dshconf.util.jsonc import read_json
from dshconf.util.secret_detection import in_file


def test_json_with_comments_keeps_what_strings_hold(tmp_path):
    text = '\ufeff// "a\r\n{"url":\xa0"http://h/*x*/,]", /* b\r\n */ "q": ["\\\\", "\\"//", // c\r\n],}'
    (tmp_path / "a.json").write_bytes(text.encode())
    assert read_json(tmp_path / "a.json") == {"url": "http://h/*x*/,]", "q": ["\\", '"//']}


def test_yaml_copied_from_a_web_page(tmp_path):
    assert parse("a:\n\xa0\xa0b:\xa01\n\xa0 c:\n\xa0 -\xa0x\xa0y\n", tmp_path) == {"a": {"b": 1, "c": ["x\xa0y"]}}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_secret_of_an_env_file_is_found_with_any_line_end(end):
    found = in_file(f"A_KEY=made-up-0123456{end}B_TOKEN=made-up-6543210{end}", is_template=False)
    assert {secret.value for secret in found} == {"made-up-0123456", "made-up-6543210"}


def test_keys_that_were_edited_by_hand(home):
    home.mkdir()
    (home / "keys.json").write_text('{"A_KEY": "made-up", // mine\n}')
    assert find_key("A_KEY") == "made-up"
    (home / "keys.json").write_text('{"A_KEY": 7}')
    with pytest.raises(ConfigError, match="must be a JSON object"):
        find_key("A_KEY")
