"""Python runs this at the start of every test program."""

import atexit
import gc
import os
import sys

from threads_of_job import await_idle

# Full collections take a quarter of the time that PyTorch takes to import. The young ones stay as they are.
gc.set_threshold(*gc.get_threshold()[:2], 1_000_000)

# The one at exit is as slow. In a fork, where PyTorch's own objects are frozen already, it runs as usual.
if not os.environ.get("COLLECT_AT_EXIT"):
    atexit.register(lambda: gc.get_freeze_count() or gc.freeze())

# After backward returns, autograd's thread still needs the GIL once. If the interpreter is shutting down by
# then, PyTorch 2.16 aborts, with or without memtrace.
atexit.register(lambda: "torch" in sys.modules and await_idle("pt_autograd*"))
