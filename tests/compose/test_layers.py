import functools

import pytest
import yaml

from dshconf.compose.composer import HydraComposer


def compose(*args):
    return HydraComposer().compose([*map(str, args)]).tree


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_later_layers_win(home, tmp_path):
    layers = {
        "+bundle=[mine]": home / "conf/bundle/mine.yaml",
        "profile=mine": home / "conf/profile/mine.yaml",
        "output=text": home / "patch.yaml",
        "patch=[mine]": home / "conf/patch/mine.yaml",
        f"--patch={tmp_path}/file.yaml": tmp_path / "file.yaml",
    }
    args = []
    for steps, (word, path) in enumerate(layers.items(), 1):
        write(path, f"limits: {{steps: {steps}}}")
        args.insert(0, word)
        assert compose(*args)["limits"]["steps"] == steps
    assert compose("limits.steps=9", *args)["limits"]["steps"] == 9


@pytest.mark.parametrize(
    ("args", "tools"),
    [
        ([], ["bash", "editor"]),
        (["tools=[editor]"], ["editor"]),
        (["tools=[]"], []),
        (["~tools.editor"], ["bash"]),
        (["tools=[bash]", "+tools=[editor]"], ["bash", "editor"]),
        (["+tools=[editor]"], ["bash", "editor"]),
        (["tools=[editor]", "tools.bash.timeout=5"], ["editor"]),
    ],
)
def test_picking_tools(args, tools):
    assert list(compose("--profile", "minimal", *args)["tools"]) == tools


@pytest.mark.parametrize("word", ["bundle=[]", "bundle=[base]", "+bundle=[base]"])
def test_base_always_loads(word):
    assert "loop" in compose(word)["plugins"]


def test_a_patch_tunes_replaces_inserts_and_removes(tmp_path):
    patch = write(
        tmp_path / "p.yaml",
        """
tools:
  bash: {timeout: 7}
  editor: {_target_: mine.Editor}
  extra: {_target_: mine.Extra}
plugins:
  retry: null
""",
    )
    tree = compose("profile=minimal", "--patch", patch)
    assert (tree["tools"]["bash"]["timeout"], tree["tools"]["bash"]["max_output"]) == (7, 16000)
    assert tree["tools"]["editor"] == {"_target_": "mine.Editor"}
    assert "extra" in tree["tools"]
    assert "retry" not in tree["plugins"]
    assert "bash" not in compose("profile=minimal", "tools=[editor]", "--patch", patch)["tools"]


@pytest.mark.parametrize("text", ["model: ollama", "defaults:\n  - override /model: ollama"])
def test_a_patch_picks_an_option_and_the_command_line_beats_it(home, text):
    write(home / "patch.yaml", text)
    assert "11434" in compose()["model"]["base_url"]
    assert "8080" in compose("model=llamacpp")["model"]["base_url"]


def test_picking_a_model_discards_the_home_patchs_model_fields(home):
    write(home / "patch.yaml", "model: {base_url: 'http://127.0.0.1:1/mine'}")
    assert compose()["model"]["base_url"] == "http://127.0.0.1:1/mine"
    assert "mine" not in compose("model=ollama")["model"]["base_url"]
    assert "base_url" not in compose("profile=demo")["model"]


def test_a_preset_on_the_command_line_beats_a_patched_mode_and_keeps_the_rest(home):
    write(home / "patch.yaml", "permissions: {mode: full-access, hidden: [/srv/x]}")
    policy = compose("permissions=read-only")["permissions"]
    assert (policy["mode"], policy["hidden"][-1]) == ("read-only", "/srv/x")


@pytest.mark.parametrize(
    "key", ["plugins.rules.deny", "plugins.rules.ask", "permissions.hidden", "permissions.drop_env"]
)
def test_a_list_of_guards_grows_until_an_override_empties_it(home, tmp_path, key):
    def patch(path, items):
        for part in reversed(key.split(".")):
            items = {part: items}
        return write(path, yaml.safe_dump(items))

    def value(*args):
        return functools.reduce(dict.get, key.split("."), compose(*args))

    shipped = value()
    patch(home / "patch.yaml", ["a"])
    assert value("--patch", patch(tmp_path / "p.yaml", ["b", "a"]), f"{key}=[c]") == [*shipped, "a", "b", "c"]
    assert value("--patch", patch(tmp_path / "p.yaml", [])) == [*shipped, "a"]
    assert value(f"{key}=[]", f"{key}=[c]") == ["c"]


def test_a_later_patch_keeps_the_earlier_hooks_of_an_event(home, tmp_path):
    text = "plugins: {hooks: {hooks: {PreToolUse: [{hooks: [{command: %s}]}]}}}"
    write(home / "patch.yaml", text % "mine")
    groups = compose("--patch", write(tmp_path / "p.yaml", text % "theirs"))["plugins"]["hooks"]["hooks"]["PreToolUse"]
    assert [group["hooks"][0]["command"] for group in groups] == ["mine", "theirs"]


@pytest.mark.parametrize(
    "text", ["it's broken, see f(x)", "修复测试 # 1", "print ${HOME} \\${x}", "???", "null", "[a]", "1e3"]
)
def test_free_text_stays_literal_through_a_dump(cli, tmp_path, text):
    folder = tmp_path / "a ${b}, 文"
    dumped = cli("--dump-config", "profile=minimal", f"task={text}", f"workspace={folder}", "model.name='\\${kept}'")
    tree = compose("profile=minimal", "--patch", write(tmp_path / "saved.yaml", dumped.stdout))
    assert (tree["task"], tree["workspace"], tree["model"]["name"]) == (text, str(folder), "${kept}")
    assert yaml.safe_load(dumped.stdout)["task"] == text


def test_interpolation_sees_the_final_values():
    assert compose("workspace=/a/${b}", "prompt.vars.at='${workspace}/x'")["prompt"]["vars"] == {"at": "/a/${b}/x"}


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = "# @package _global_\n\ntools:\n  bash:\n    description: |\n      运行\n      it\n"
    (tmp_path / "w.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert compose("--patch", tmp_path / "w.yaml") == compose("--patch", write(tmp_path / "u.yaml", text))


def test_config_dir_adds_options(tmp_path):
    write(tmp_path / "c/model/mine.yaml", "defaults: [compatible, _self_]\nbase_url: http://127.0.0.1:9/v1")
    assert compose("--config-dir", tmp_path / "c", "model=mine")["model"]["stall"] == 300
