"""record, report, diff and steps, with and without LD_PRELOAD."""

import json
import os
import re

import pytest
from harness import API, JUPYTER, MEMTRACE, MIB, ONE_PYTHON, PROGRAMS, line_of, report, run_job

BLOCKS = PROGRAMS / "blocks.py"
WEIGHTS = 4 * (1024 * 1024 + 1024) * 4


def use(folder, what, python=ONE_PYTHON, **options):
    job = run_job(folder, python, BLOCKS, what, fresh=True, PYTHONPATH=API, **options)
    return json.loads(job.result.stdout), job


def assert_is_exact(found):
    (gpu,) = found["json"]["gpus"]
    assert found["peak"] == found["counter"] == sum(gpu["moment"]["roles"].values())
    assert gpu["max_reserved"] == found["reserved"]
    assert gpu["steps"] == 3 and gpu["unseen"] == []
    assert gpu["moment"]["roles"]["weights_trainable"] == WEIGHTS
    assert gpu["moment"]["roles"]["optimizer_state"] == 2 * WEIGHTS
    assert gpu["moment"]["overhead"]["libraries"] < 64 * MIB
    assert f"blocks.py:{line_of(BLOCKS, '# trains')}" in found["text"]


@pytest.mark.usual_release(13)
@pytest.mark.parametrize("is_recorded", [False, True], ids=["alone", "preloaded"])
@pytest.mark.parametrize(
    "settings", ["", pytest.param("expandable_segments:True", marks=pytest.mark.thorough)]
)
def test_each_block_has_its_own_exact_peak(tmp_path, python, is_recorded, settings):
    options = {"is_recorded": is_recorded, "PYTORCH_CUDA_ALLOC_CONF": settings}
    found, job = use(tmp_path, "again", python, **options)
    for each in found["runs"]:
        assert_is_exact(each)
    first, second, third = (each["counter"] for each in found["runs"])
    assert (found["first"], found["in_folder"], found["change"]) == (first, second, second - first)
    assert "may be low" not in found["diff"]
    assert (
        not re.search(r"(of workspace[.;,]|other memory took)", found["diff"])
        and "in both runs" in found["diff"]
    )
    assert [row["step"] for row in found["steps"] if row["step"]] == [1, 2, 3]
    assert max(row["max_allocated"] for row in found["steps"]) == third
    assert len(list(tmp_path.glob("out/earlier/*.mtrace"))) == 1
    assert not os.path.exists(found["temporary"])
    assert job.warnings == []
    if is_recorded:  # The whole run is still whole.
        assert job.gpu()["steps"] == 12 and job.gpu()["max_allocated"] > first


def test_blocks_nest(tmp_path):
    found, _ = use(tmp_path, "nested")
    assert_is_exact(found["inner"])
    assert found["outer"] == found["highest"] > found["inner"]["peak"]


def test_it_needs_no_gpu_and_starts_none(tmp_path):
    found, _ = use(tmp_path, "on_cpu", vgpu=[])
    (cpu,) = found["cpus"]
    assert (
        cpu["steps"] == 3
        and cpu["moment"]["roles"]["weights_trainable"] == WEIGHTS
        and not found["used_cuda"]
    )


def test_only_a_fatal_oom_is_answered(tmp_path):
    (oom,), job = use(tmp_path, "ooms", status=1)
    assert oom["caught"] and oom["request"] == 4 << 40
    assert job.result.stderr.count("memtrace: Out of memory in setup: ") == 1
    assert (oom["step"], oom["phase"]) == (0, "setup")
    assert job.result.stderr.index("OutOfMemoryError") < job.result.stderr.index("memtrace: Out of memory")


@pytest.mark.thorough
def test_the_answer_names_a_run_that_is_kept(tmp_path):
    code = (
        "import cuda_memtrace, torch\nwith cuda_memtrace.record('out'): torch.empty(1 << 40, device='cuda')"
    )
    job = run_job(tmp_path, ONE_PYTHON, "-c", code, fresh=True, is_recorded=False, status=1, PYTHONPATH=API)
    assert f"More causes and cures: memtrace report {tmp_path}/out" in job.result.stderr


def test_misuse_is_explained(tmp_path):
    (early, busy, unwritable, twice, absent, files), _ = use(tmp_path, "misuse")
    assert "after the with block" in early and "already" in busy and "Not a directory" in unwritable
    assert "record() again" in twice and "nowhere" in absent
    assert sorted(files) == ["busy", "file"]


MARKED = """
import pytest, torch, unittest

def fill(mebibytes):
    return torch.empty(mebibytes << 18, device="cuda" if torch.cuda.is_available() else "cpu")

@pytest.mark.limit_gpu_memory("100MiB")
def test_over():
    fill(102)

@pytest.mark.limit_gpu_memory("100MiB")
def test_wrong():
    kept = fill(90)
    assert kept is None

@pytest.mark.limit_gpu_memory("100MiB")
class TestAtTheLimit(unittest.TestCase):
    def test_after_a_failure(self):
        fill(100)

@pytest.mark.limit_gpu_memory("lots")
def test_misspelt():
    pass

def test_unmarked():
    fill(200)
"""


def run_pytest(folder, **options):
    (folder / "test_marked.py").write_text(MARKED)
    words = ("-m", "pytest", "-p", "cuda_memtrace.pytest_plugin", "--strict-markers", "-rA")
    job = run_job(
        folder, ONE_PYTHON, *words, fresh=True, status=1, PYTHONPATH=JUPYTER, TMPDIR=folder, **options
    )
    return job.result.stdout


def test_the_marker_fails_a_test_with_the_breakdown(tmp_path):
    output = run_pytest(tmp_path, vgpu=[MEMTRACE, "vgpu", "--gpu", "t4", "--"])  # with no --write
    assert "3 failed, 2 passed" in output and "PASSED test_marked.py::TestAtTheLimit" in output
    assert "the peak, 102.0 MiB" in output and "2.0 MiB over the limit of 100.0 MiB" in output
    assert "test_marked.py:5" in output and "assert tensor(" in output
    assert "the marker takes a size" in output
    (kept,) = re.findall(r"For more: memtrace report (\S+)", output)
    assert report(kept)["gpus"][0]["max_allocated"] == 102 * MIB


@pytest.mark.thorough
def test_with_no_gpu_the_marker_passes_nothing(tmp_path):
    assert "2 failed, 1 passed, 2 skipped" in run_pytest(tmp_path, vgpu=[])
