"""Starts many short-lived processes, each of which makes a tensor. One of them makes a large one.

Usage: workers.py fork|together|exec COUNT
"""

import os
import signal
import subprocess
import sys

import torch
import truth

how, count = sys.argv[1], int(sys.argv[2])
kept = torch.ones(1024, device="cuda")
heard, told = os.pipe()
children = []
for number in range(count):
    elements = 1 << 24 if number == 1 else 1024
    if how == "exec":
        child = subprocess.Popen([sys.executable, "-c", f"import torch; torch.empty({elements})"])
        child.wait()
        children.append(child.pid)
    elif pid := os.fork():
        children.append(pid)
        if how == "fork":
            os.waitpid(pid, 0)
        else:
            os.read(heard, 1)
    else:
        torch.empty(elements)
        if how == "together":
            os.write(told, b".")
            signal.pause()
        os._exit(0)
for pid in children if how == "together" else []:
    os.kill(pid, signal.SIGTERM)
    os.waitpid(pid, 0)
truth.write(pid=os.getpid(), largest=children[1], last=children[-1])
