"""The verdict of memtrace fit."""

import pytest
from harness import (
    EXAMPLES,
    FRAMEWORKS,
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    fit,
    memtrace,
    report,
    torchrun,
)

GIB = 1 << 30
thorough = pytest.mark.thorough


def test_the_need_is_the_peak_and_the_context(allocate, tmp_path):
    verdict = fit(tmp_path, "rtx4090", "--", allocate, 20 * GIB, status=0)
    assert verdict["fits"] is True
    assert verdict["needs"] - verdict["estimated"] == 20 * GIB
    assert verdict["estimated"] == pytest.approx(0.45 * GIB, abs=MIB)
    assert {"rtx4090", "a10", "h200"} <= set(verdict["cards"])
    assert "rtx3060" not in verdict["cards"]


def test_after_an_oom_it_learns_the_whole_need(allocate, tmp_path):
    verdict = fit(tmp_path, "a10", "-o", "out", "--", allocate, 20 * GIB, 40 * GIB, "exit=1", status=1)
    assert (verdict["fits"], verdict["needs"] - verdict["estimated"]) == (False, 60 * GIB)
    assert len(report(tmp_path / "out/capped")["gpus"][0]["ooms"]) == 1


@pytest.mark.parametrize(("command", "cause"), [("exit 3", "status 3"), ("true", "nothing on a GPU")])
def test_another_failure_gives_no_verdict(command, cause, tmp_path):
    verdict = fit(tmp_path, "a10", "--", "sh", "-c", f"echo noise; {command}", status=2)
    assert verdict["fits"] is None
    assert cause in verdict["failure"]


def test_an_endless_job_is_stopped_and_one_with_no_update_says_so(tmp_path):
    source = """
import torch
model = torch.nn.Linear(1024, 1024).cuda()
while True:
    model(torch.ones(8, 1024).cuda()).sum().backward()
"""
    verdict = fit(tmp_path, "a10", "--steps", 5, "--", ONE_PYTHON, "-c", source, status=0)
    assert verdict["report"]["gpus"][0]["steps"] == 5
    assert any("No optimizer step" in warning for warning in verdict["warnings"])


def test_lora_fits_a_4090_only_with_checkpointing(tmp_path):
    command = ["--", ONE_PYTHON, EXAMPLES / "lora.py"]
    text = memtrace(
        "fit", "--gpu", "RTX 4090", *command, "lora", cwd=tmp_path, status=1, TMPDIR=tmp_path
    ).stdout
    text = " ".join(text.split())
    for part in (
        "does not fit rtx4090",
        "too much",
        "Estimated",
        "Cards that hold it: a100-40gb",
        "Checkpoint",
    ):
        assert part in text
    assert fit(tmp_path, "rtx4090", *command, "lora-checkpointed", status=0)["fits"] is True


@thorough
@pytest.mark.parametrize(
    ("ranks", "words", "fits"), [(1, [], False), (2, [], False), (1, ["no-ema", "fused"], True)]
)
def test_a_second_card_does_not_hold_the_averaged_copy(ranks, words, fits, tmp_path):
    launcher = torchrun(ONE_PYTHON, 2) if ranks == 2 else [ONE_PYTHON]
    command = [*launcher, EXAMPLES / "ema.py", *words]
    verdict = fit(tmp_path, "a10", "--gpus", ranks, "--", *command, status=int(not fits))
    assert (verdict["fits"], len(verdict["report"]["gpus"])) == (fits, ranks)


@thorough
def test_a_flat_buffer_needs_22_bytes_a_parameter(tmp_path):
    verdict = fit(tmp_path, "a100-80gb", "--", ONE_PYTHON, EXAMPLES / "flat_buffer_oom.py", status=1)
    assert verdict["needs"] == pytest.approx(22 * 40 * 12 * 4096**2, rel=0.01)
    assert verdict["cards"] == ["b200", "b300"]  # The only ones with 165 GiB.


@thorough
@pytest.mark.parametrize("setup", ["ddp", "fsdp1", "fsdp2", "tensor-parallel", "zero2", "zero3", "megatron"])
def test_frameworks_get_a_verdict(setup, tmp_path):
    command = torchrun(ONE_PYTHON, 2, PROGRAMS / "frameworks.py", setup, 1000)
    verdict = fit(tmp_path, "a10", "--gpus", 2, "--", *command, status=0, PYTHONPATH=FRAMEWORKS)
    assert [gpu["steps"] >= 3 for gpu in verdict["report"]["gpus"]] == [True, True]
    assert verdict["warnings"] == []
