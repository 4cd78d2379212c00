"""A small job that ends as its argument says, or that starts a helper and ends that."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import torch

how = sys.argv[1]
device = "cpu" if how == "cpu" else "cuda"


def train(steps=4):
    model = torch.nn.Linear(512, 512, device=device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        model(torch.ones(512, 512, device=device)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


def hold_tensor(_):
    return torch.ones(1 << 20, device=device).numel()


def serve(ready):
    hold_tensor(None)
    ready.set()
    signal.pause()


def train_and_fail():
    train()
    raise RuntimeError("a bug")


if how == "pool":  # Leaving the block terminates the workers, and this process has no trace.
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(hold_tensor, range(4))
    sys.exit()
if how == "child_fails":
    kept = torch.ones(1 << 20)
    child = multiprocessing.get_context("fork").Process(target=train_and_fail)
    child.start()
    child.join()
    sys.exit()
if how == "helper_killed":
    ready = multiprocessing.get_context("fork").Event()
    helper = multiprocessing.get_context("fork").Process(target=serve, args=(ready,))
    helper.start()
    ready.wait()
if how == "program_killed":
    helper = subprocess.Popen([sys.argv[2], "4096", "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    helper.stdout.readline()

train(0 if how == "setup_fails" else 4)

if how == "thread_ooms":
    layer, batch = torch.nn.Linear(1, 1 << 20, device=device), torch.ones(1 << 20, 1, device=device)
    thread = threading.Thread(target=layer, args=[batch])
    thread.start()
    thread.join()
if how in ("exec_true", "exec_false"):
    os.execvp(how[5:], [how[5:]])
if how in ("quick_exit", "_Exit"):
    getattr(ctypes.CDLL(None), how)(0)

if how in ("setup_fails", "step_fails"):
    raise RuntimeError("a bug")
if how in ("helper_killed", "program_killed"):
    helper.kill()
if how == "probe_fails":
    subprocess.run([sys.argv[2], "4096", "exit=1"], check=False)
if how == "interrupted":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.raise_signal(signal.SIGINT)
if how == "catches_oom_and_quits":
    try:
        torch.empty(1 << 42, device=device)
    except torch.cuda.OutOfMemoryError:
        os._exit(0)
