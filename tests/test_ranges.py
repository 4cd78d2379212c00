"""NVTX and record_function ranges, as the user's own phases."""

import pytest
from harness import MIB, PROGRAMS, compile_cuda_program, execute, memtrace, on_vgpu, record

SCRATCH = "scratch \u00e9\u4e2d\U0001f600\033[31m"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_cuda_program(PROGRAMS / "nvtx_ranges.c", tmp_path_factory.mktemp("bin") / "solver", 13)


@pytest.fixture(scope="module")
def solver(program, tmp_path_factory):
    return record(tmp_path_factory.mktemp("solver"), program)


def peaks(gpu):
    return {row["name"]: (row["count"], row["max_allocated"] / MIB) for row in gpu["ranges"]}


def made_in(moment):
    return {row["name"]: row["bytes"] / MIB for row in moment["ranges"]}


def test_a_c_program_has_phases(solver):
    gpu = solver.gpu()
    highest = 2 + 3 * 4 + 3 * 32
    assert peaks(gpu) == {
        "load": (1, 2),
        "solve": (3, highest),
        SCRATCH: (3, highest),
        "this thread only": (1, 14 + 16),
        "forward": (1, 14 + 32),
    }
    assert gpu["moment"]["open_ranges"] == ["solve", SCRATCH]
    assert made_in(gpu["moment"]) == {SCRATCH: 96, "solve": 12, "load": 2}
    assert made_in(solver.at("end")) == {"forward": 16, "solve": 12, "load": 2}


def test_moments_by_range(solver):
    assert solver.at("range:load")["allocated"] == 2 * MIB
    assert solver.at("2:solve")["allocated"] == (2 + 2 * 4) * MIB
    assert solver.at("1:forward")["allocated"] == (14 + 32) * MIB
    assert (
        "Choose one of: load, solve" in memtrace("report", solver.run, "--at", "range:slove", status=2).stderr
    )
    assert "ends 3 times" in memtrace("report", solver.run, "--at", "4:solve", status=2).stderr


def test_names_stay_text(solver):
    text = memtrace("report", solver.run).stdout
    assert text.startswith("Peak: 110.0 MiB in scratch \u00e9\u4e2d")
    assert "solve (3 times)" in text
    assert "\033" not in text + memtrace("report", solver.run, "--at", "1:none", status=2).stderr


def test_the_program_sees_no_tool(program, solver):
    assert solver.result.stdout == execute(*on_vgpu(), program).stdout


def test_ranges_in_pytorch_stand_beside_the_phases(python, tmp_path):
    run = record(tmp_path, python, PROGRAMS / "allocator.py", "ranges")
    gpu = run.gpu()
    assert {name: count for name, (count, _) in peaks(gpu).items()} == {"build": 1, "train": 3, "inspect": 3}
    assert (gpu["steps"], gpu["moment"]["open_ranges"], peaks(gpu)["build"]) == (
        3,
        ["train", "inspect"],
        (1, 16),
    )
    made = made_in(run.at("2:inspect"))
    assert (made["build"], made["inspect"]) == (16, 200)
    assert made["train"] >= 16, "the gradient, made on the backward thread"
