import os
import subprocess
import sys
import zipfile

from support import ROOT


def test_the_demo_runs_from_a_wheel(tmp_path, workspace):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for source, place in {"dshconf": "dshconf", "conf": "dshconf/conf", "hydra_plugins": "hydra_plugins"}.items():
        files = [path for path in (ROOT / source).rglob("[!.]*") if path.is_file() and "__pycache__" not in path.parts]
        missing = [path for path in files if not (tmp_path / "site" / place / path.relative_to(ROOT / source)).exists()]
        assert files and missing == [ROOT / "dshconf/conf.py"] * (source == "dshconf")
    code = "import dshconf.compose.sources as s, dshconf.apps.cli.main as c; print(s.BUILT_IN); c.main()"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "TMPDIR": str(tmp_path)}
    argv = [sys.executable, "-c", code, "profile=demo"]
    done = subprocess.run(argv, cwd=workspace, env=env, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(f"{tmp_path}/site/dshconf/conf\n")
    assert "  OK" in done.stderr
    argv = [sys.executable, ROOT / "examples/hydra_app/fix.py", "model=scripted", "hydra.run.dir=run", "limits.steps=9"]
    done = subprocess.run(argv, cwd=workspace, env=env, capture_output=True, text=True, check=True)
    assert "(This reply is scripted.)" in done.stdout
