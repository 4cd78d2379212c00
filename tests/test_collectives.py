"""The virtual GPU's NCCL."""

import pytest
from harness import ONE_PYTHON, PROGRAMS, on_vgpu, run_job

pytestmark = pytest.mark.usual_release(13)

ABSENT = """
import os, signal, torch, torch.distributed as dist
rank = int(os.environ["RANK"])
dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
if rank == 1:
    signal.pause()
dist.all_reduce(torch.ones(1, device="cuda"))
"""


def test_small_collectives_carry_real_values(python, tmp_path):
    truths = run_job(
        tmp_path, python, PROGRAMS / "collectives.py", ranks=3, vgpu=on_vgpu("a10", "--gpus", 3)
    ).truths
    received = [(truth["sum"], truth["gathered"], truth.get("told")) for truth in truths]
    assert received == [(6, [0, 10, 20], 2), (6, [0, 10, 20], None), (6, [0, 10, 20], 2)]
    for rank, truth in enumerate(truths):
        assert truth["passed"] == 100 + (rank - 1) % 3
        assert truth["dealt"] == [rank, 10 + rank, 20 + rank]
        assert truth["part"] == 3 * (rank + 1)
        assert truth["narrow"] == [[-1.5, float("inf")]] * 2


def test_a_rank_that_never_joins_is_named(tmp_path):
    options = {"vgpu": on_vgpu("a10", "--gpus", 2), "status": None, "MEMTRACE_VGPU_TIMEOUT": 0.5}
    result = run_job(tmp_path, ONE_PYTHON, "-c", ABSENT, ranks=2, **options).result
    assert result.returncode != 0
    assert "rank 1 has not, in 0.5 seconds, joined a collective that rank 0 is waiting in" in result.stderr
