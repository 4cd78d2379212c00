"""process = tensors + cache + libraries + context + unexplained."""

import functools

import harness
import pytest
from harness import (
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    ROOT,
    assert_adds_up,
    assert_totals_equal,
    compile_cuda_program,
    execute,
    line_of,
    on_vgpu,
    without_vgpu_library,
)

ALLOCATOR = PROGRAMS / "allocator.py"

# What docs/virtual-gpu.md gives for an A100.
CONTEXT = 460 * MIB
record = functools.partial(harness.record, vgpu=on_vgpu("a100-80gb"))


def test_nccls_buffers_have_a_line_a_phase_and_a_name(python, tmp_path):
    run = record(tmp_path, python, ALLOCATOR, "with_nccl")
    moment, truth = run.at("3:optimizer", "--stacks"), run.truth
    assert_totals_equal(run.gpu(), truth)
    assert_adds_up(moment, truth["used"])
    overhead = moment["overhead"]
    assert (overhead["libraries"], overhead["context"], overhead["unexplained"]) == (
        truth["nccl"],
        CONTEXT,
        0,
    )
    nccl, pinned = moment["libraries"]
    assert (nccl["name"], nccl["kind"], nccl["bytes"], nccl["step"]) == ("NCCL", "virtual", truth["nccl"], 2)
    assert (nccl["site"]["line"], nccl["phase"]) == (line_of(ALLOCATOR, "its buffers"), "other")
    assert any("ProcessGroupNCCL" in (frame["function"] or "") for frame in nccl["native_stack"])
    assert (pinned["name"], pinned["kind"], pinned["bytes"]) == ("PyTorch", "pinned", truth["pinned"])
    assert run.at("1:optimizer")["overhead"]["libraries"] == 0
    text = run.text("--at", "3:optimizer", "--libraries")
    assert "372.0 MiB libraries NCCL" in text
    assert "leaves out 8.0 MiB pinned" in text
    assert "(virtual, step 2, other)" in text


def test_without_cupti_they_are_unexplained(python, tmp_path):
    run = record(tmp_path, python, ALLOCATOR, "with_nccl", MEMTRACE_CUPTI=0)
    moment = run.at("3:optimizer")
    assert_adds_up(moment, run.truth["used"])
    overhead = moment["overhead"]
    assert (overhead["libraries"], overhead["context"], overhead["unexplained"]) == (
        0,
        CONTEXT,
        run.truth["nccl"],
    )
    assert run.at("1:backward")["overhead"]["unexplained"] == 0


@pytest.fixture(scope="module")
def odd_nvml(tmp_path_factory):
    flags = [
        "-shared",
        "-fPIC",
        "-Wl,-soname,libnvidia-ml.so.1",
        "-Wl,--no-as-needed",
        ROOT / "build/lib/memtrace/libcuda.so.1",
    ]
    library = compile_cuda_program(
        PROGRAMS / "odd_nvml.c", tmp_path_factory.mktemp("lib") / "odd.so", 13, *flags, libraries=[]
    )
    return without_vgpu_library("libnvidia-ml.so.1", library)


@pytest.mark.parametrize(
    ("machine", "others"),
    [
        ("shared", 40 * MIB),
        ("container", 40 * MIB),
        ("driver 535", 40 * MIB),
        ("mig", 0),
        ("mps", 0),
        ("spark", None),
    ],
)
def test_the_process_is_found_on(machine, others, odd_nvml, allocate, tmp_path):
    gpu = record(tmp_path, *odd_nvml, allocate, 8 * MIB, 4 * MIB, MACHINE=machine).gpu()
    assert_adds_up(gpu["moment"], CONTEXT + 12 * MIB)
    assert (gpu["moment"]["card"]["other_processes"], gpu["unseen"]) == (others, [])


@pytest.mark.parametrize(
    ("machine", "cause", "words"),
    [
        ("crowded container", "nvml_host_pids", "--pid=host"),
        ("wsl", "nvml_no_process_figure", "WSL"),
        ("locked mig", "nvml_no_permission", "MIG"),
        ("no driver", "nvml_missing", "NVML could not be loaded"),
        ("unknown device", "nvml_no_device", "does not know this device"),
    ],
)
def test_the_cause_is_named_on(machine, cause, words, odd_nvml, allocate, tmp_path):
    run = record(tmp_path, *odd_nvml, allocate, 8 * MIB, MACHINE=machine)
    gpu = run.gpu()
    assert gpu["moment"]["overhead"] == {"cache": 0, "libraries": 0, "context": None, "unexplained": None}
    assert (gpu["max_allocated"], gpu["moment"]["process"]) == (8 * MIB, None)
    assert [spot["cause"] for spot in gpu["unseen"]] == [cause]
    assert words in run.text()


def test_nvml_is_asked_by_uuid_and_not_by_index(allocate, tmp_path):
    run = record(
        tmp_path, allocate, 8 * MIB, vgpu=on_vgpu("a100-80gb", "--gpus", 3), CUDA_VISIBLE_DEVICES="2"
    )
    assert_adds_up(run.at("peak"), CONTEXT + 8 * MIB)


def test_the_drivers_rounding_is_unexplained(allocate, tmp_path):
    """It takes whole pages of 2 MiB."""
    moment = record(tmp_path, allocate, 2 * MIB, 3 * MIB, 5 * MIB).at("end")
    assert moment["overhead"] == {"cache": 0, "libraries": 0, "context": CONTEXT, "unexplained": 2 * MIB}


def test_a_sample_never_catches_the_ledger_behind_the_driver(allocate, tmp_path):
    """Each of four threads holds 1000 bytes at most, which the driver rounds up by 24."""
    run = record(tmp_path, allocate, 2 * MIB, *["churn"] * 10)
    for moment in ("peak", "end"):
        overhead = run.at(moment)["overhead"]
        assert overhead["context"] == CONTEXT
        assert overhead["unexplained"] in range(0, 4 * 24 + 1, 24)


def test_libraries_are_named_and_segments_told_apart_without_libunwind(python, tmp_path):
    execute("gcc", "-shared", "-xc", "/dev/null", "-o", tmp_path / "libunwind.so.8")
    settings = {"LD_LIBRARY_PATH": tmp_path, "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    run = record(tmp_path, python, ALLOCATOR, "with_nccl", fresh=True, **settings)
    assert "Install libunwind8" in run.result.stderr
    moment = run.at("3:optimizer")
    assert [row["name"] for row in moment["libraries"]] == ["NCCL", "PyTorch"]
    assert (moment["overhead"]["libraries"], moment["overhead"]["unexplained"]) == (run.truth["nccl"], 0)


def test_an_oom_on_a_card_that_others_fill_is_blamed_on_them(odd_nvml, tmp_path):
    # The virtual card knows of no neighbours, so a limit refuses the request in their place.
    source = (
        "import torch; torch.cuda.set_per_process_memory_fraction(0.45);"
        "kept = [torch.empty(size << 28, device='cuda') for size in (30, 10)]"
    )
    job = record(tmp_path, *odd_nvml, ONE_PYTHON, "-c", source, status=1, MACHINE="crowded")
    assert [finding["kind"] for finding in job.findings()][:2] == ["oom", "shared_card"]
    assert "Other processes held 40.00 GiB" in job.result.stderr and "nvidia-smi" in job.result.stderr
