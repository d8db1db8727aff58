"""Makes `pkg://dshconf.conf` work in a checkout, where `conf/` lies beside the package. A wheel has it inside."""

import importlib.util
import sys
from pathlib import Path

_spec = importlib.util.spec_from_file_location(__name__, Path(__file__).parents[1] / "conf" / "__init__.py")
assert _spec
sys.modules[__name__] = importlib.util.module_from_spec(_spec)
