"""Serves a sandboxed job's requests to the Hugging Face hub: downloads go through, and nothing else does.

The guardian starts it outside the sandbox. Its standard input is the listening socket, and its argument is
the hub's cache. On its standard output it names each request that it keeps back.
"""

from __future__ import annotations

import http.client
import http.server
import json
import os
import signal
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from download_cache import CachedFile, learn_branch, remove_drafts
from pretended_pushes import pretend
from upstream import ENDPOINT, Reply, download_target, fetch

BLOCK = 1 << 20
LARGEST_BODY = 16 << 20
CACHE = Path(sys.argv[1])

# Some mirrors say which file it is only in answer to a HEAD.
IDENTITY = ("etag", "x-linked-etag", "x-repo-commit")


class Handler(http.server.BaseHTTPRequestHandler):
    identity: dict[str, str]

    def log_message(self, *_: Any) -> None:
        pass

    @property
    def own_url(self) -> str:
        return f"http://127.0.0.1:{self.connection.getsockname()[1]}"

    def body_parts(self) -> Iterator[bytes]:
        def take(size: int) -> Iterator[bytes]:
            while size > 0 and (part := self.rfile.read(min(size, BLOCK))):
                size -= len(part)
                yield part

        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield from take(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline().split(b";")[0], 16):
            yield from take(size)
            self.rfile.readline()
        self.rfile.readline()

    def read_body(self) -> bytes:
        """Its start. The rest is read too, since a client does not listen until it has sent all."""
        body = b""
        for part in self.body_parts():
            if len(body) < LARGEST_BODY:
                body += part
        return body

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value.replace(ENDPOINT, self.own_url) if name == "link" else value)
        self.end_headers()

    def answer(self, status: int, content: Any) -> None:
        body = json.dumps(content).encode()
        self.begin(status, {"content-type": "application/json", "content-length": str(len(body))})
        if self.command != "HEAD":
            self.wfile.write(body)

    def keep_back(self, body: bytes) -> None:
        path = self.path.partition("?")[0]
        print(f"{self.command} {path[:200]}", flush=True)
        pretended = pretend(self.command, path, body, self.own_url)
        if pretended is None:
            self.answer(403, {"error": "memtrace lets only downloads reach the hub. Add --network."})
        else:
            self.answer(200, pretended)

    def pass_on(self, target: str, reply: Reply) -> None:
        is_whole_file = self.command == "GET" and reply.status == 200
        cached = CachedFile.of(CACHE, target, self.identity | reply.headers) if is_whole_file else None
        parts: Iterator[bytes] = iter(lambda: reply.body.read(BLOCK), b"")
        if is_whole_file and target.startswith("/api/"):
            answer = reply.body.read()
            learn_branch(target, answer)
            parts = iter([answer])
        self.begin(reply.status, reply.headers)
        for part in cached.keep(parts) if cached else parts:
            self.wfile.write(part)

    def send_from_cache(self, target: str) -> bool:
        """For a job that downloads to a folder of its own. The hub still decides what it gets."""
        if self.command != "GET" or "/resolve/" not in target or "Range" in self.headers:
            return False
        reply = fetch("HEAD", target, self.headers, None)
        reply.body.close()
        if reply.status == 200:
            self.identity = {name: reply.headers[name] for name in IDENTITY if name in reply.headers}
        cached = CachedFile.of(CACHE, target, reply.headers) if reply.status == 200 else None
        if not cached or not cached.is_there():
            return False
        with cached.blob.open("rb") as blob:
            self.begin(200, reply.headers)
            self.connection.sendfile(blob)
        return True

    def serve(self) -> None:
        self.identity = {}
        body = self.read_body()
        target = download_target(self.command, self.path, body)
        if not target:
            self.keep_back(body)
            return
        try:
            if self.send_from_cache(target):
                return
            reply = fetch(self.command, target, self.headers, body if self.command == "POST" else None)
        except (OSError, http.client.HTTPException):
            return  # A dropped connection is what makes the client fall back on its cache.
        with reply.body:
            self.pass_on(target, reply)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve


def stop(*_: Any) -> None:
    remove_drafts()
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGTERM, stop)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.socket = socket.socket(fileno=sys.stdin.fileno())
    server.serve_forever()


main()
