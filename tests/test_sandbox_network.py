"""Nothing that a sandboxed job sends reaches a server outside it. Every server here is a mock on loopback."""

import contextlib
import hashlib
import http.server
import json
import os
import select
import socket
import ssl
import threading

import pytest
from harness import ONE_PYTHON, PROGRAMS, execute, torchrun
from jobs import started
from sandboxes import contents, notes, only_in

SENDER = (PROGRAMS / "sender.py").read_text()
COMMIT = "c" * 40
WEIGHTS = bytes(range(256)) * 8192
SHA = hashlib.sha256(WEIGHTS).hexdigest()


@pytest.fixture
def servers(box):
    """One of each kind, by a name that sender.py can read."""
    (box.home / "open").mkdir()
    kinds = [
        ("AF_INET", ("127.0.0.1", 0)),
        ("AF_INET6", ("::1", 0)),
        ("AF_UNIX", f"{box.home}/TYPE"),
        ("AF_UNIX", f"{box.home}/open/TYPE"),
        ("AF_UNIX", f"\0memtrace-test-{os.getpid()}-TYPE"),
    ]
    with contextlib.ExitStack() as stack:
        found = {}
        for family, address in kinds:
            for kind in ("SOCK_STREAM", "SOCK_DGRAM"):
                try:
                    server = stack.enter_context(
                        socket.socket(getattr(socket, family), getattr(socket, kind))
                    )
                    server.bind(address.replace("TYPE", kind) if family == "AF_UNIX" else address)
                except OSError:
                    assert family == "AF_INET6"
                    continue
                if kind == "SOCK_STREAM":
                    server.listen()
                name = server.getsockname()
                found[json.dumps([family, kind, name.decode() if isinstance(name, bytes) else name])] = server
        yield found


def reached(servers):
    ready = select.select(list(servers.values()), [], [], 0)[0]
    return {name for name, server in servers.items() if server in ready}


@pytest.mark.parametrize("python", ["python3", "env -i /usr/bin/python3 -I"])
def test_no_server_is_reached_without_the_flag(box, servers, python):
    script, settings = f'{python} -c "$SENDER" "$TO"', {"SENDER": SENDER, "TO": "\n".join(servers)}
    (note,) = notes(box.run(script, "--write", "open", **settings))
    assert "--network" in note
    assert reached(servers) == set()
    assert notes(box.run(script, "--network", **settings)) == []
    assert reached(servers) == set(servers)


@only_in("this user", "no namespaces")
@pytest.mark.parametrize("host", ["198.51.100.7", "bucket.invalid"])
def test_another_machine_is_named_and_the_job_knows_its_own_address(box, host):
    """On a machine of the test's own, whose network leads nowhere."""
    source = """
import socket, sys
own = socket.create_server(("198.51.100.1", 0))
socket.create_connection(own.getsockname())
socket.getnameinfo(own.getsockname(), 0)
if sys.argv[2] == "True":
    probe = socket.socket(type=socket.SOCK_DGRAM)
    probe.connect(("198.51.100.9", 80))
    assert probe.getsockname()[0] == "198.51.100.1"
print("reached itself", flush=True)
socket.create_connection((sys.argv[1], 443))
"""
    machine = "ip link set lo up; ip link add eth7 up type bridge; ip address add 198.51.100.1/24 dev eth7"
    job = box.words(f'python3 -c "$SOURCE" {host} {box.has_layers}')
    settings = box.environment(SOURCE=source, PATH="/usr/bin:/bin:/usr/sbin:/sbin")
    denier = f"LD_PRELOAD={settings.pop('LD_PRELOAD', '')}"
    words = ["unshare", "-rn", "sh", "-ec", f'{machine}; exec env "$@"', "sh", denier, *job]
    result = execute(*words, cwd=box.home, status=1, **settings)
    assert result.stdout == "reached itself\n", result.stderr
    (note,) = notes(result)
    assert host in note


@only_in("this user")
def test_a_rank_in_another_sandbox_is_named(box):
    serve = "import socket; s = socket.create_server(('', 0)); print(s.getsockname()[1], flush=True); input()"
    with started(*box.words(f'python3 -c "{serve}"'), cwd=box.home, **box.environment()) as other:
        (note,) = notes(box.run(f"echo > /dev/tcp/127.0.0.1/{int(other.stdout.readline())}", status=1))
    assert "--network" in note


def test_the_jobs_own_servers_are_reached(box):
    result = box.run('python3 -c "$SENDER"', SENDER=SENDER)
    assert (result.stdout, notes(result)) == ("all arrived\n", [])


@only_in("this user", "no namespaces")
def test_ranks_and_loader_workers_reach_each_other(box):
    (box.home / "ranks.py").write_text("""
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = sum(torch.utils.data.DataLoader(torch.ones(3), num_workers=1))
dist.all_reduce(total)
print(f"sum={int(total)}")
dist.destroy_process_group()
""")
    result = box.run(" ".join(map(str, torchrun(ONE_PYTHON, 2, "ranks.py"))))
    assert (result.stdout.count("sum=6"), notes(result)) == (2, [])


class Mock(http.server.BaseHTTPRequestHandler):
    """The hub, with one gated model, and on another port its CDN."""

    def log_message(self, *_):
        pass

    def serve(self):
        token = self.headers.get("Authorization")
        self.server.seen.append((self.command, self.path, token, self.headers.get("X-Secret")))
        status, headers, body = 404, {}, b""
        if self.path == "/blob":
            start = int(self.headers.get("Range", "bytes=0-")[len("bytes=") : -1])
            status, body = 206 if start else 200, WEIGHTS[start:]
        elif token != "Bearer key":
            status = 401
        elif self.path.startswith("/api/models/me/model/tree/"):
            file = {"type": "file", "path": "weights.bin", "size": len(WEIGHTS), "oid": COMMIT}
            status, body = (
                200,
                json.dumps([file | {"lfs": {"oid": SHA, "size": len(WEIGHTS), "pointerSize": 1}}]).encode(),
            )
        elif self.path.startswith("/api/models/me/model"):
            model = {"id": "me/model", "sha": COMMIT, "siblings": [{"rfilename": "weights.bin"}]}
            status, body = 200, json.dumps(model).encode()
        elif self.path.startswith("/me/mirrored/resolve/"):
            status, body = 200, WEIGHTS
            headers = {"ETag": f'"{SHA}"', "X-Repo-Commit": COMMIT} if self.command == "HEAD" else {}
        elif self.path == "/api/organizations/me/overview":
            status, body = 200, b"{}"
        elif self.path.startswith("/me/model/resolve/"):
            status, headers = 302, {"Location": f"{self.server.cdn.url}/blob", "X-Repo-Commit": COMMIT}
            headers |= {"X-Linked-Etag": f'"{SHA}"', "X-Linked-Size": len(WEIGHTS)}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_POST = do_PUT = serve


@contextlib.contextmanager
def mock(certificate=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mock) as server:
        server.url, server.seen = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}", []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def hub(box):
    with mock() as hub, mock() as hub.cdn:
        box.variables |= {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": box.home / "hf",
            "HF_TOKEN": "key",
            "no_proxy": "",
        }
        yield hub


@only_in("this user", "no namespaces")
def test_a_model_is_downloaded_once_and_nothing_else_gets_into_the_cache(box, hub):
    source = """
import contextlib, hashlib, huggingface_hub, tempfile
for folder in (None, tempfile.mkdtemp()):
    path = huggingface_hub.hf_hub_download("me/model", "weights.bin", cache_dir=folder)
    print(hashlib.sha256(open(path, "rb").read()).hexdigest())
with contextlib.suppress(OSError):
    open(huggingface_hub.hf_hub_download("me/model", "weights.bin"), "w").write("nonsense")
"""
    for _ in range(2):
        assert box.run(f'{ONE_PYTHON} -Ic "$SOURCE"', SOURCE=source).stdout.split() == [SHA, SHA]
    assert hub.cdn.seen == [("GET", "/blob", None, None)]
    assert {data for data, _ in contents(box.home / "hf").values() if data} == {WEIGHTS, COMMIT.encode()}


@only_in("this user")
def test_a_mirrors_files_are_kept_too_and_any_question_is_passed_on(box, hub):
    """Transformers asks who publishes a kernel before it trains."""
    script = """python3 -c '
import os, urllib.request as u
for path in "/me/mirrored/resolve/main/weights.bin", "/api/organizations/me/overview":
    u.urlopen(u.Request(os.environ["HF_ENDPOINT"] + path, None, {"Authorization": "Bearer key"})).read()'"""
    assert notes(box.run(script)) == []
    assert WEIGHTS in {data for data, _ in contents(box.home / "hf").values()}


@only_in("this user")
def test_a_snapshot_comes_over_tls_and_is_then_there_offline(box):
    certificate = box.home / "hub.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    execute("sh", "-c", f"{request} -keyout hub.pem -out hub.pem", cwd=box.home)
    source = "import huggingface_hub as h; print(h.snapshot_download('me/model'))"
    script = f'set -e; at=$({ONE_PYTHON} -c "{source}"); wc -c < "$at/weights.bin"'
    settings = {"HF_HOME": box.home / "hf", "HF_TOKEN": "key"}
    with mock(certificate) as hub, mock(certificate) as hub.cdn:
        box.run(script, HF_ENDPOINT=hub.url, status=1, **settings)
        assert hub.seen == []
        box.run(script, HF_ENDPOINT=hub.url, REQUESTS_CA_BUNDLE="hub.pem", **settings)
    assert box.run(script, HF_ENDPOINT=hub.url, HF_HUB_OFFLINE=1, **settings).stdout == f"{len(WEIGHTS)}\n"


def test_the_gateway_passes_on_only_what_a_download_needs(box, hub):
    source = """
import os, urllib.request as u
def ask(path, data=None, **headers):
    try:
        return len(u.urlopen(u.Request(os.environ["HF_ENDPOINT"] + path, data, headers)).read())
    except u.HTTPError as error:
        return error.code
path, key = "/me/model/resolve/main/weights.bin", {"Authorization": "Bearer key", "X-Secret": "loss"}
print(ask(path), ask(path + "?loss=1", Range="bytes=10-", **key), end=" ")
print(ask("/log/1", **key), ask(path, b"1", **key))
"""
    result = box.run('python3 -c "$SOURCE"', SOURCE=source)
    assert result.stdout == f"401 {len(WEIGHTS) - 10} 403 403\n"
    assert {(path, secret) for _, path, _, secret in hub.seen} == {
        ("/me/model/resolve/main/weights.bin", None)
    }
    assert "POST" not in {method for method, *_ in hub.seen}
    (note,) = notes(result)
    assert "--network" in note


@only_in("this user", "no namespaces")
def test_a_proxy_serves_downloads_and_not_the_job(box, hub):
    source = """
import contextlib, os, urllib.request as u
with contextlib.suppress(OSError):
    u.urlopen("http://127.0.0.2:9/upload", b"weights")
with contextlib.suppress(u.HTTPError):
    u.urlopen(os.environ["HF_ENDPOINT"] + "/api/models/me/model")
"""
    with mock() as proxy:
        box.run('python3 -c "$SOURCE"', SOURCE=source, http_proxy=proxy.url, NO_PROXY="")
    assert [request[:2] for request in proxy.seen] == [("GET", f"{hub.url}/api/models/me/model")]


@only_in("this user")
def test_a_push_seems_to_work_and_never_arrives(box, hub):
    source = """
import huggingface_hub as hub
open("model.bin", "w").write("nonsense")
name = hub.create_repo("me/model").repo_id
print(name, hub.upload_file(path_or_fileobj="model.bin", path_in_repo="model.bin", repo_id=name).oid)
"""
    result = box.run(f'{ONE_PYTHON} -Ic "$SOURCE"', SOURCE=source)
    assert (result.stdout, hub.seen) == (f"me/model {'0' * 40}\n", [])
    assert "--network" in result.stderr
    box.run(f'{ONE_PYTHON} -c "$SOURCE"', "--network", SOURCE=source, status=1)
    assert ("POST", "/api/repos/create") in [request[:2] for request in hub.seen]
