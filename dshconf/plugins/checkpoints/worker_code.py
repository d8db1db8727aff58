"""The worker's code as it is sent to a Python that has none of our files."""

import functools
import marshal
from importlib.machinery import SourceFileLoader
from pathlib import Path

_WORKER = "dshconf.plugins.checkpoints.worker"
# Each comes after those that it imports.
_MODULES = """
    objects ignore stamps tracked folders scan places changes gitdir plan restore patches prune snapshots serve
"""
BOOT = """\
import gc, json, marshal, sys
gc.disable()
sources, is_compiled, settings = json.loads(sys.stdin.buffer.readline())
package = sys.modules["dshconf.plugins.checkpoints.worker"] = type(sys)("worker")
for name, source in sources.items():
    module = sys.modules[name] = vars(package)[name.rpartition(".")[2]] = type(sys)(name)
    exec(marshal.loads(bytes.fromhex(source)) if is_compiled else compile(source, name, "exec"), vars(module))
module.serve(settings)
"""


@functools.cache
def modules(compiled: bool) -> dict[str, str]:
    """The worker's code by module, as source or as bytecode in hex. Compiling would be half of its start."""
    code = {}
    for name in _MODULES.split():
        module, path = f"{_WORKER}.{name}", Path(__file__).with_name("worker") / f"{name}.py"
        loader = SourceFileLoader(module, str(path))
        code[module] = marshal.dumps(loader.get_code(module)).hex() if compiled else path.read_text("utf-8")
    return code
