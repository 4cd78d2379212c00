"""Traces from a real H200, with driver 580 and PyTorch 2.11. Only the folder names in them were changed."""

import json

import pytest
from harness import (
    FIXTURES,
    MIB,
    PROGRAMS,
    assert_adds_up,
    assert_totals_equal,
    on_vgpu,
    record,
    report,
    report_text,
    unpack_fixture,
)

GIB = 1 << 30

# PyTorch's own, from the same runs. The first three trained the model of programs/averaged.py.
COUNTERS = json.loads((FIXTURES / "h200/counters.json").read_text())


def gpu_of(name, folder, *options):
    whole = report(unpack_fixture(f"h200/{name}", folder), *options)
    (gpu,) = whole["gpus"]
    assert (whole["virtual"], gpu["name"], gpu["unseen"]) == (False, "NVIDIA H200", [])
    return gpu


@pytest.mark.parametrize("mode", ["native", "expandable", "async"])
def test_totals_equal_pytorchs(mode, tmp_path):
    gpu = gpu_of(mode, tmp_path)
    # The async backend does not count its allocations.
    assert_totals_equal(gpu, COUNTERS[mode] | {"allocations": COUNTERS["native"]["allocations"]})
    assert [row["name"] for row in gpu["moment"]["libraries"]] == ["cuBLAS"]


def test_the_oom_agrees_with_pytorchs_message(tmp_path):
    """It said that 3.34 GiB was free, 136.46 GiB in use, and 553.44 MiB reserved but unallocated."""
    gpu = gpu_of("oom", tmp_path, "--at", "oom")
    moment = gpu["moment"]
    assert (round(moment["card"]["free"] / GIB, 2), round(moment["process"] / GIB, 2)) == (3.34, 136.46)
    assert round(moment["overhead"]["cache"] / MIB, 2) == 553.44
    assert moment["roles"]["master_weights"] == pytest.approx(COUNTERS["oom"]["master_weights"], rel=0.001)
    assert "which is 1.00 x all parameters in fp32" in report_text(unpack_fixture("h200/oom", tmp_path))


def test_a_destroyed_communicator_leaves_only_its_kernels(tmp_path):
    """One of five processes on the card. By its own call, NVML gave it 998 MiB at the end."""
    moment = gpu_of("nccl", tmp_path, "--at", "end")["moment"]
    assert_adds_up(moment, 998 * MIB)
    assert moment["libraries"] == []


def test_jax_is_named(tmp_path):
    """It was told to take 5% of the card."""
    gpu = gpu_of("jax", tmp_path)
    largest = gpu["moment"]["sites"][0]
    assert (largest["library"], largest["bytes"]) == ("JAX", pytest.approx(0.05 * gpu["capacity"], rel=0.001))


def test_a_statically_linked_runtime_is_seen(tmp_path):
    """programs/runtime_kinds.c, built by plain nvcc."""
    moment = gpu_of("static", tmp_path)["moment"]
    assert moment["allocated"] == (2 + 4 + 8 + 16 + 32 + 80 + 128 + 256) * MIB
    assert moment["overhead"]["unexplained"] == 0


@pytest.mark.parametrize("release", [12], indirect=True, ids=["cuda12"])
@pytest.mark.parametrize(("mode", "settings"), [("native", ""), ("expandable", "expandable_segments:True")])
def test_the_virtual_h200_predicts_the_real_one(python, release, mode, settings, tmp_path):
    run = record(
        tmp_path, python, PROGRAMS / "averaged.py", vgpu=on_vgpu("h200"), PYTORCH_CUDA_ALLOC_CONF=settings
    )
    for counter in ("allocations", "max_allocated", "max_reserved"):
        assert run.truth[counter] == pytest.approx(COUNTERS[mode][counter], rel=0.001)
    virtual, real = run.gpu("--at", "end"), gpu_of(mode, tmp_path, "--at", "end")
    assert virtual["capacity"] == pytest.approx(real["capacity"], abs=MIB)
    assert virtual["moment"]["process"] == pytest.approx(real["moment"]["process"], rel=0.002)
    assert [(row["name"], row["bytes"]) for row in virtual["moment"]["libraries"]] == [
        (row["name"], row["bytes"]) for row in real["moment"]["libraries"]
    ]
