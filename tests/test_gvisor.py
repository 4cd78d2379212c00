"""Host memory under the real gVisor, whose /proc says less than Linux's."""

import json
import shlex
import shutil
import sys

import pytest
from harness import MEMTRACE, MIB, execute

HELD, COPIED, WORKERS = 200 * MIB, 40 * MIB, 3

# Each worker keeps its copies until the sampler has had several turns with all of them alive.
FORKS = f"""
import ctypes, os, time
ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(4096))
held = bytearray(b"x") * {HELD}
done, all_done = os.pipe(), os.pipe()
for _ in range({WORKERS}):
    if os.fork() == 0:
        held[:{COPIED}:4096] = bytes({COPIED // 4096})
        os.write(done[1], b".")
        os._exit(len(os.read(all_done[0], 1)) - 1)
for _ in range({WORKERS}):
    os.read(done[0], 1)
time.sleep(1.5)
os.write(all_done[1], b"." * {WORKERS})
for _ in range({WORKERS}):
    os.wait()
"""


def test_forked_workers_do_not_count_their_parents_memory_again(tmp_path):
    sandbox = [
        "runsc",
        "--root",
        tmp_path / "state",
        "--rootless",
        "--network=none",
        "--ignore-cgroups",
        "do",
    ]
    if not shutil.which("runsc") or execute(*sandbox, "true", status=None).returncode != 0:
        pytest.skip("gVisor is not installed, or cannot start here")
    # A request to CUDA begins a trace, even with no GPU to serve it.
    job = shlex.join(map(str, [MEMTRACE, "run", "-o", "run", "--", sys.executable, "-c", FORKS]))
    result = execute(*sandbox, "sh", "-c", f"{job} && {MEMTRACE} report run --json", cwd=tmp_path)
    interpreter = json.loads(result.stdout)["host"]["peak"]["total"] - HELD - WORKERS * COPIED
    assert 0 <= interpreter < 100 * MIB
