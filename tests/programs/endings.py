"""Usage: endings.py worker_exits|worker_killed|rank_fails|rank_killed"""

import os
import signal
import sys

import torch
from threads_of_job import await_samples

how = sys.argv[1]
held = torch.ones(64 << 20, dtype=torch.uint8)
held.cuda()

if how.startswith("worker"):
    heard, told = os.pipe()
    worker = os.fork()
    if worker == 0:
        own = torch.ones(1 << 10)
        os.read(heard, 1)
        if how == "worker_exits":
            os._exit(0)
        with open(os.path.join(os.environ["MEMTRACE_CGROUP"], "memory.events"), "w") as events:
            events.write("oom 1\noom_kill 4\n")
        os.kill(os.getpid(), signal.SIGKILL)
    await_samples("memtrace-host", 3)
    os.write(told, b".")
    os.waitpid(worker, 0)
    await_samples("memtrace-host", 2)
    sys.exit()

torch.distributed.init_process_group("gloo")
torch.distributed.barrier()
if os.environ["RANK"] == "0":
    signal.pause()
if how == "rank_killed":
    os.kill(os.getpid(), signal.SIGKILL)
raise RuntimeError("a bug")
