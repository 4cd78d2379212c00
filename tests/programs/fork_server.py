"""Imports PyTorch once, and runs each job that it is sent in a fork. It answers with the exit status.

Usage: fork_server.py [MODULE...]   It imports those modules too.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys

LONGEST_JOB_SECONDS = 600


def variables_of_ranks(count):
    """Those that torchrun would give each, or none for a job that has no ranks."""
    if not count:
        return [{}]
    with socket.create_server(("127.0.0.1", 0)) as unused:
        job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": unused.getsockname()[1], "WORLD_SIZE": count}
    return [job | {"RANK": rank, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": count} for rank in range(count)]


def await_job(running):
    """The first failure is the job's status, and ends its other ranks."""

    def stop(*_):
        for pid in running:
            os.kill(pid, signal.SIGKILL)

    usual, status = signal.signal(signal.SIGALRM, stop), 0
    signal.alarm(LONGEST_JOB_SECONDS)
    while running:
        pid, ending = os.wait()
        running.discard(pid)
        if ending and not status:
            status = os.waitstatus_to_exitcode(ending)
            stop()
    signal.alarm(0)
    signal.signal(signal.SIGALRM, usual)
    return status


def serve():
    """Returns only in a fork, with its arguments."""
    for line in sys.stdin:
        request, running = json.loads(line), set()
        os.chdir(request["folder"])
        streams = [
            os.open(name, os.O_RDWR | os.O_CREAT | os.O_TRUNC) for name in (os.devnull, "stdout", "stderr")
        ]
        for own in variables_of_ranks(request["ranks"]):
            if not (pid := os.fork()):
                for number, stream in enumerate(streams):
                    os.dup2(stream, number)
                    os.close(stream)
                paths = request["variables"].pop("PYTHONPATH", "")
                sys.path[1:1] = filter(None, paths.split(os.pathsep))
                os.environ["PYTHONPATH"] += paths and os.pathsep + paths
                os.environ.update({name: str(value) for name, value in (request["variables"] | own).items()})
                return request["arguments"]
            running.add(pid)
        for stream in streams:
            os.close(stream)
        print(await_job(running), flush=True)
    os._exit(0)


gc.disable()
for module in ("torch", "torch._dynamo", *sys.argv[1:]):  # The first optimizer would import _dynamo.
    importlib.import_module(module)
gc.freeze()
gc.enable()

sys.argv = [str(word) for word in serve()]
if sys.argv[0] == "-c":
    main = {"__name__": "__main__"}
    exec(sys.argv.pop(1), main)
else:
    main = runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
