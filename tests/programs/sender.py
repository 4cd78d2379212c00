"""Sends in every way to each server that its argument lists. With none, it sends to servers of its own."""

import contextlib
import json
import os
import socket
import sys
import tempfile


def ways(kind, address):
    def connected(client):
        client.connect(address)
        client.send(b"x")

    yield connected
    if kind == socket.SOCK_DGRAM:
        yield lambda client: client.sendto(b"x", address)
        yield lambda client: client.sendmsg([b"x"], [], 0, address)


def send_outside(lines):
    for family, kind, address in map(json.loads, lines):
        family, kind = getattr(socket, family), getattr(socket, kind)
        for send in ways(kind, address if family == socket.AF_UNIX else tuple(address)):
            with socket.socket(family, kind) as client, contextlib.suppress(OSError):
                send(client)


def send_inside():
    os.chdir(tempfile.mkdtemp())
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        hosts = [(socket.AF_INET, (host, 0)) for host in ("localhost", "0.0.0.0", socket.gethostname())]
        names = [f"relative{kind}", os.path.abspath(f"absolute{kind}"), f"\0abstract{os.getpid()}-{kind}"]
        for family, address in [*hosts, *((socket.AF_UNIX, name) for name in names)]:
            with socket.socket(family, kind) as server:
                server.bind(address)
                if kind == socket.SOCK_STREAM:
                    server.listen()
                for send in ways(kind, server.getsockname()):
                    with socket.socket(family, kind) as client:
                        send(client)
                    assert (server.accept()[0] if kind == socket.SOCK_STREAM else server).recv(1) == b"x"
    print("all arrived")


if sys.argv[1:]:
    send_outside(sys.argv[1].splitlines())
else:
    send_inside()
