"""Runs Python jobs as forks of programs/fork_server.py, since importing PyTorch is most of a short job."""

import atexit
import json
import subprocess

MOST_SERVERS = 8
servers = {}  # from the least to the most recently used


@atexit.register
def close_servers(kept=0):
    while len(servers) > kept:
        servers.pop(next(iter(servers))).communicate()


def run_in_fork(command, env, folder, **request):
    """Sends the request to the server of that command and environment, which is started if need be."""
    key = repr((command, sorted(env.items())))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = servers.pop(key, None) or subprocess.Popen(list(map(str, command)), env=env, text=True, **pipes)
    print(json.dumps(request | {"folder": folder}, default=str), file=server.stdin, flush=True)
    status = int(server.stdout.readline())
    servers[key] = server
    close_servers(MOST_SERVERS)
    streams = ((folder / name).read_text(errors="surrogateescape") for name in ("stdout", "stderr"))
    return subprocess.CompletedProcess(request["arguments"], status, *streams)
