"""Whatever happens to an attach, or to the control socket, the job goes on."""

import array
import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import socket
import stat
import struct
import sys
from pathlib import Path

import pytest
from harness import (
    MIB,
    NEWEST_PYTHON,
    ONE_PYTHON,
    PROGRAMS,
    ROOT,
    execute,
    memtrace,
    on_vgpu,
    read_truths,
    report,
    torchrun,
)
from jobs import ROUTES, Attach, finish, running, socket_of, started, wait_until

CYCLES = 100
ASK, ATTACH = 1, 2


def message(kind):
    """As in base/control.h."""
    return struct.pack("12sIi4096s", b"memtrace-1\n", kind, 0, b"")


def resources_of(pid):
    return [len(list(Path(f"/proc/{pid}/{part}").iterdir())) for part in ("fd", "task")]


@pytest.fixture(scope="module")
def interference(tmp_path_factory):
    library = tmp_path_factory.mktemp("lib") / "interference.so"
    execute("gcc", "-shared", "-fPIC", "-D_GNU_SOURCE", PROGRAMS / "interference.c", "-o", library, "-ldl")
    return library


def inject_repeatedly(pid, folder):
    """Each time another library, so that the process's mappings show that each call ran."""
    execute("gcc", "-shared", "-x", "c", "-", "-o", folder / "empty.so", stdin="int nothing;")
    for number in range(CYCLES):
        copy = shutil.copy(folder / "empty.so", folder / f"empty-{number}.so")
        execute(ROOT / "build/tests/inject", pid, copy)
        wait_until(lambda copy=copy: str(copy) in Path(f"/proc/{pid}/maps").read_text())


@pytest.mark.parametrize("cycles", [20, pytest.param(CYCLES, marks=pytest.mark.thorough)])
def test_many_cycles_on_a_busy_rank(route, cycles, tmp_path):
    python = ONE_PYTHON if route == "injected" else NEWEST_PYTHON
    command = torchrun(python, 2, PROGRAMS / "frameworks.py", "fsdp2", 0)
    with started(*on_vgpu("a100-80gb", "--gpus", 2), *ROUTES[route], *command, cwd=tmp_path) as job:
        wait_until(lambda: (tmp_path / "ready").exists() or job.poll() is not None)
        gpus = []
        for cycle in range(cycles):
            limit = ["--steps", 1] if cycle % 5 == 0 else ["--duration", 0.001 * (cycle % 20)]
            result = memtrace(
                "attach", "--rank", 1, "--job", job.pid, "-o", tmp_path / "run", "--force", "--json", *limit
            )
            gpus += json.loads(result.stdout)["gpus"]
            if cycle == 0:
                at_first = resources_of(gpus[0]["pid"])
        wait_until(lambda: all(now <= then for now, then in zip(resources_of(gpus[0]["pid"]), at_first)))
        if route == "injected":
            inject_repeatedly(gpus[0]["pid"], tmp_path)
        (tmp_path / "stop").touch()
        finish(job)

    _, truth = read_truths(tmp_path)
    for cycle, gpu in enumerate(gpus):
        assert (gpu["rank"], gpu["lost_events"], gpu["unseen"]) == (1, 0, [])
        # A block that was restated after its death would push the peak above PyTorch's.
        assert gpu["max_allocated"] <= truth["max_allocated"]
        if cycle % 5 == 0:
            assert (gpu["steps"], gpu["max_allocated"]) == (1, truth["max_allocated"])
            assert gpu["step_source"] == "optimizer"
        for role in ("weights_trainable", "optimizer_state"):
            assert gpu["moment"]["roles"][role] == pytest.approx(truth[role], rel=0.02)


@pytest.mark.parametrize("activity", ["spin", "wait"])
def test_injection_leaves_the_thread_as_it_was(activity, vigilant, tmp_path):
    with running("injected", vigilant, activity, cwd=tmp_path) as job:
        inject_repeatedly(job.pid, tmp_path)
        assert finish(job) == "undisturbed\n"


@pytest.mark.parametrize("activity", ["spin", "wait"])
def test_killing_the_command_at_each_call(route, activity, vigilant, interference, tmp_path):
    for point in itertools.count(1):
        with running(route, vigilant, activity, cwd=tmp_path) as job:
            attach = ["attach", "--pid", job.pid, "--duration", 0.02, "-o", tmp_path / "run", "--force"]
            status = memtrace(*attach, status=None, LD_PRELOAD=interference, DIE_AT=point).returncode
            wait_until(lambda attach=attach: memtrace(*attach, status=None).returncode == 0, seconds=20)
            assert finish(job) == "undisturbed\n"
        if status != -signal.SIGKILL:
            break
    assert status == 0
    assert point > (12 if route == "injected" else 6)


def test_where_ptrace_is_denied(vigilant, interference, tmp_path):
    def attach(job, status):
        options = {"LD_PRELOAD": interference, "NO_PTRACE": 1, "cwd": tmp_path, "status": status}
        return memtrace("attach", "--pid", job.pid, "--duration", 0.02, **options)

    with running("injected", vigilant, "wait", cwd=tmp_path) as job:
        (complaint,) = attach(job, 2).stderr.splitlines()
        assert all(cure in complaint for cure in ("sudo", "ptrace_scope", "SYS_PTRACE", "--dormant"))
        assert list(tmp_path.iterdir()) == []
    with running("woken", vigilant, "wait", cwd=tmp_path) as job:
        assert "Recorded from an attach" in attach(job, 0).stdout


def test_only_the_owner_can_reach_the_socket(vigilant, tmp_path):
    with running("woken", vigilant, "wait", cwd=tmp_path) as job:
        path = socket_of(job.pid)
        assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]
        assert path.stat().st_uid == os.geteuid()
        finish(job)
    assert not path.exists()


STRANGER = """
import os, socket, sys
handle = os.open(sys.argv[1], os.O_PATH)
os.setuid(65534)
with socket.socket(socket.AF_UNIX) as connection:
    try:
        connection.connect(sys.argv[1] if sys.argv[2] == "by name" else f"/proc/self/fd/{handle}")
        connection.sendall(bytes.fromhex(sys.argv[3]))
        print("answered" if connection.recv(1) else "dropped")
    except PermissionError:
        print("denied")
    except ConnectionError:
        print("dropped")
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_is_turned_away(vigilant, tmp_path):
    with running("woken", vigilant, "wait", cwd=tmp_path) as job:
        path = socket_of(job.pid)

        def outcome(way):
            return execute(sys.executable, "-c", STRANGER, path, way, message(ASK).hex()).stdout.strip()

        assert outcome("by name") == outcome("past the folder") == "denied"
        path.chmod(0o666)
        assert outcome("past the folder") == "dropped"


def test_garbage_does_nothing(vigilant, tmp_path):
    dice = random.Random(5)
    garbage = [b"", b"\n", b"attach\n", message(ASK)[:100], message(ATTACH), message(99), b"x" + message(ASK)]
    garbage += [dice.randbytes(dice.choice([1, 100, len(message(ASK)), 1 << 20])) for _ in range(50)]
    with running("woken", vigilant, "wait", cwd=tmp_path) as job, open(os.devnull) as stray:
        path = socket_of(job.pid)

        def send(payload, descriptors=0):
            rights = [
                (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [stray.fileno()] * descriptors))
            ]
            with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(ConnectionError):
                connection.connect(str(path))
                connection.sendmsg([payload], rights if descriptors else [])
                connection.shutdown(socket.SHUT_WR)
                return connection.recv(1 << 16)

        assert send(message(ASK)).startswith(b"memtrace")
        before = resources_of(job.pid)
        assert not any(send(payload) for payload in garbage)
        assert not any(send(payload, 3) for payload in garbage[-10:])
        assert resources_of(job.pid) <= before
        assert list(tmp_path.iterdir()) == []

        with socket.socket(socket.AF_UNIX) as silent:
            silent.connect(str(path))
            with Attach(job, tmp_path / "run") as attach:
                assert not any(send(payload) for payload in garbage)
                assert "another memtrace attach" in memtrace("attach", "--pid", job.pid, status=2).stderr
                assert attach.process.poll() is None
        assert finish(job) == "undisturbed\n"


def test_the_socket_comes_back_after_the_job_closes_it(allocate, tmp_path):
    with running("woken", allocate, MIB, "wait", "close", MIB, "wait", cwd=tmp_path) as job:
        socket_of(job.pid)
        print(file=job.stdin, end="x", flush=True)
        job.stdout.readline()
        memtrace("attach", "--pid", job.pid, "--duration", 0.02, "-o", tmp_path / "run")
        finish(job)
    assert report(tmp_path / "run")["gpus"][0]["attached"]


def test_a_killed_jobs_socket_is_swept_away(vigilant, tmp_path):
    with running("woken", vigilant, "wait", cwd=tmp_path) as job:
        path = socket_of(job.pid)
        job.kill()
    with running("woken", vigilant, "wait", cwd=tmp_path) as job:
        socket_of(job.pid)
        assert not path.exists()
