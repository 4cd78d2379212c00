"""Lets autograd's thread finish before any test program exits.

After backward returns, that thread still needs the GIL once. If the interpreter is shutting down by then,
PyTorch 2.16 aborts, with or without memtrace. On a busy machine, where no kernel takes time, that can happen.
"""

import atexit
import sys
import time

atexit.register(lambda: "torch" in sys.modules and time.sleep(0.1))
