"""The `poolweb` command."""

import gc
import sys

# Imports make many objects and no garbage, so frequent collections only delay a command.
gc.set_threshold(50_000, 20, 20)
# httpx would load a command line of its own, and with it rich and pygments.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
