"""Runs a script and then writes PyTorch's counters, however it ended. Usage: counted.py [--kill] SCRIPT..."""

import os
import runpy
import signal
import sys

import truth

if __name__ == "__main__":
    is_killed = sys.argv[1] == "--kill"
    sys.argv = sys.argv[1 + is_killed :]
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        truth.write()
    if is_killed:
        os.kill(os.getpid(), signal.SIGKILL)
