"""What of the host is recorded, and when nothing is."""

import pytest
from harness import MIB, ONE_PYTHON, memtrace, record

TENSORS = """
import torch
torch.ones(1).cuda()
kept = [torch.ones(n, dtype=torch.uint8) for n in (512, 4096, 64 << 20)]
"""


@pytest.mark.parametrize(("threshold", "sizes"), [("", [64 * MIB, 4096]), ("65536", [64 * MIB])])
def test_small_tensors_are_left_out_under_a_stated_threshold(threshold, sizes, tmp_path):
    run = record(tmp_path, ONE_PYTHON, "-c", TENSORS, fresh=True, MEMTRACE_HOST_THRESHOLD=threshold)
    host = run.report()["host"]
    assert host["threshold"] == int(threshold or 1024)
    assert [row["bytes"] for row in host["peak"]["tensors"]] == sizes
    assert f"Tensors of {'64.0' if threshold else '1.0'} KiB or more" in run.text("--host")


def test_it_can_be_turned_off(allocate, tmp_path):
    run = record(tmp_path, allocate, 1000, MEMTRACE_HOST=0)
    assert run.report()["host"] is None
    assert "MEMTRACE_HOST" in memtrace("report", run.run, "--host", status=2).stderr


@pytest.mark.parametrize("variable", ["MEMTRACE_HOST_THRESHOLD", "MEMTRACE_CGROUP"])
def test_a_bad_setting_is_named_and_nothing_is_lost(variable, allocate, tmp_path):
    run = record(tmp_path, allocate, 1000, **{variable: "-1k"})
    (warning,) = run.warnings
    assert variable in warning
    assert run.report()["host"]["peak"]["total"] > 0


def test_importing_torch_records_nothing(tmp_path):
    run = record(tmp_path, ONE_PYTHON, "-c", "import torch", fresh=True, vgpu=[])
    assert not list(run.run.glob("*"))
