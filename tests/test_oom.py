"""What the report says when the card runs out."""

import pytest
from harness import (
    MIB,
    PROGRAMS,
    assert_adds_up,
    line_of,
    memtrace,
    on_vgpu,
    record,
    record_rank,
    report,
    report_text,
)

pytestmark = pytest.mark.usual_release(13)

ALLOCATOR = PROGRAMS / "allocator.py"
SMALL_CARD = on_vgpu("a10", "--memory", "1GiB")

MODES = {
    "native": {},
    "expandable": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    "async": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    "uncached": {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
}


def kinds(run):
    return [finding["kind"] for finding in report(run.run)["findings"]]


@pytest.mark.parametrize("mode", MODES)
def test_a_flat_buffer_is_decoded(python, mode, tmp_path):
    run = record(tmp_path, python, ALLOCATOR, "flat_buffer", vgpu=on_vgpu(), status=1, **MODES[mode])
    gpu, count = run.gpu("--at", "oom", "--stacks"), run.truth["parameters"]
    (oom,) = gpu["ooms"]
    assert (oom["request"], oom["caught"], oom["shape"], oom["dtype"]) == (
        4 * count,
        False,
        [count],
        "float32",
    )
    assert oom["site"]["line"] == oom["python_stack"][0]["line"] == line_of(ALLOCATOR, "the flat buffer")
    moment = gpu["moment"]
    for role, width in (
        ("master_weights", 4),
        ("weights_trainable", 2),
        ("gradients", 2),
        ("temporaries", 2),
    ):
        assert moment["roles"][role] == pytest.approx(width * count, rel=0.005), role
    assert_adds_up(moment, run.truth["used"])
    assert moment["card"] == {"free": run.truth["free"], "other_processes": 0}

    lines = memtrace("report", run.run).stdout.splitlines()
    assert lines[0].startswith("Out of memory in step 1")
    assert len(lines) <= 40
    text = run.text()
    assert "asked for 30.01 GiB, which is 1.00 x all parameters in fp32." in text
    assert "held 30.01 GiB master_weights" in text
    assert ("The cache was too small to help" in text, kinds(run)) == (True, ["oom", "fixed_cost"])


def test_an_activation_is_not_taken_for_a_copy_of_the_model(python, tmp_path):
    run = record(
        tmp_path, python, ALLOCATOR, "large_activation", vgpu=on_vgpu("a10", "--memory", "700MiB"), status=1
    )
    (oom,) = run.gpu()["ooms"]
    assert (oom["description"], oom["phase"]) == ("a tensor of float32 [8192, 8192]", "forward")


def test_a_cache_that_is_too_broken_up(python, tmp_path):
    run = record(tmp_path, python, ALLOCATOR, "fragmented", vgpu=SMALL_CARD, status=1)
    oom, fragmentation = report(run.run)["findings"]
    assert (oom["kind"], oom["bytes"]) == ("oom", 400 * MIB)
    assert (fragmentation["kind"], fragmentation["bytes"]) == ("fragmentation", run.truth["cache"])
    assert fragmentation["site"]["line"] == line_of(ALLOCATOR, "the pin")
    assert (
        "720.0 MiB free, enough in all, but it was too broken up: its largest hole was 180.0 MiB"
        in run.text()
    )

    (advice,) = fragmentation["advice"]
    assert "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True" in advice["text"]
    cured = record(
        tmp_path / "cured", python, ALLOCATOR, "fragmented", vgpu=SMALL_CARD, **MODES["expandable"]
    )
    assert (cured.gpu()["ooms"], kinds(cured)) == ([], [])
    assert advice["peak"] == pytest.approx(cured.truth["reserved"], rel=0.05)


@pytest.mark.parametrize("mode", ["native", "async"])
def test_caught_ones_are_marked(python, mode, tmp_path):
    run = record(tmp_path, python, ALLOCATOR, "caught", **MODES[mode])
    assert [(oom["request"], oom["caught"]) for oom in run.gpu()["ooms"]] == [
        (1 << 38, True),
        (1 << 37, True),
    ]
    assert run.text().startswith("Out of memory (caught) 2 times")


def test_a_limit_is_told_from_a_full_card(python, tmp_path):
    run = record(tmp_path, python, ALLOCATOR, "capped", status=1)
    assert "The card had room, so a limit refused it" in run.text()


def test_a_library_starved_by_the_cache(python, tmp_path):
    run = record(tmp_path, python, ALLOCATOR, "starved_library", vgpu=on_vgpu(), status=1)
    (oom,) = run.gpu()["ooms"]
    assert (oom["library"], oom["caught"], oom["site"]["line"]) == (
        "NCCL",
        False,
        line_of(ALLOCATOR, "its buffers"),
    )
    assert ("empty_cache()" in run.text(), kinds(run)) == (True, ["oom"])


def test_the_rank_that_died_leads_and_not_the_fullest(allocate, tmp_path):
    record_rank(tmp_path, 0, allocate, 512 * MIB, 2048 * MIB, MIB, vgpu=SMALL_CARD)
    record_rank(tmp_path, 1, allocate, 2 * MIB, 4096 * MIB, "exit=1", vgpu=SMALL_CARD, status=1)
    assert report_text(tmp_path).startswith("Rank 1, GPU 0. Out of memory: ")
    assert "At oom: 2.0 MiB on rank 1" in report_text(tmp_path, "--at", "oom")
    assert [finding["rank"] for finding in report(tmp_path)["findings"]] == [1, 0]
