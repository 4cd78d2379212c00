"""Roles under the frameworks that shard and flatten, with their real packages, on two ranks."""

import pytest
from harness import (
    FRAMEWORKS,
    NEWEST_PYTHON,
    ONE_PYTHON,
    PROGRAMS,
    assert_totals_equal,
    on_vgpu,
    record,
    report,
)

PARAMETERS = 4 * 12 * 2048 * 2048
HELD = ("weights_trainable", "master_weights", "optimizer_state")

# Bytes for each parameter of the whole model: gradients when backward ends, and communication buffers when
# forward does. None where that hangs on the framework's own policy.
CASES = [
    ("ddp", ONE_PYTHON, 4, 4),
    ("ddp-views", NEWEST_PYTHON, 4, 0),
    ("fsdp1", ONE_PYTHON, 4 / 2, 0),
    ("fsdp1-original", NEWEST_PYTHON, 4 / 2, 0),
    ("fsdp2", NEWEST_PYTHON, 4 / 2, 2 / 4),
    ("fsdp2-kept", ONE_PYTHON, 4 / 2, 2),
    ("tensor-parallel", NEWEST_PYTHON, 4 * 13 / 24, None),
    ("zero1", ONE_PYTHON, 2, None),
    ("zero2", NEWEST_PYTHON, None, None),
    ("zero3", ONE_PYTHON, 2 / 2, None),
    ("megatron", ONE_PYTHON, 4, None),
    ("megatron-whole", ONE_PYTHON, 4, None),  # It cannot be imported with the newest.
]

# The framework, and how many of optimizer state, gradients and weights it shards.
RAN = {
    "ddp": ("DDP", 0),
    "fsdp1": ("FSDP 1", 3),
    "fsdp2": ("FSDP 2", 3),
    "tensor-parallel": ("tensor parallelism", 3),
    "zero1": ("DeepSpeed", 1),
    "zero2": ("DeepSpeed", 2),
    "zero3": ("DeepSpeed", 3),
    "megatron": ("Megatron-Core", 1),
    "megatron-whole": ("Megatron-Core", 0),
}


VARIATIONS = ("ddp-views", "zero2", "fsdp1-original", "fsdp2-kept", "megatron-whole")


@pytest.mark.parametrize(
    ("setup", "python", "gradients", "gathered"),
    [
        pytest.param(*case, id=case[0], marks=[pytest.mark.thorough] * (case[0] in VARIATIONS))
        for case in CASES
    ],
)
def test_roles_agree_with_the_arithmetic(setup, python, gradients, gathered, tmp_path):
    command = [python, PROGRAMS / "frameworks.py", setup, 7]
    run = record(tmp_path, *command, ranks=2, vgpu=on_vgpu("a100-80gb", "--gpus", 2), PYTHONPATH=FRAMEWORKS)
    assert not [line for line in run.warnings if not line.startswith("memtrace: rank")]
    gpus, findings = report(run.run)["gpus"], run.findings()
    assert not [finding for finding in findings if finding["alarm"] or finding["kind"] == "duplicate_weights"]
    assert any(finding["kind"] == "replicated" for finding in findings) == setup.startswith("ddp")
    assert len(gpus) == len(run.truths) == 2
    for gpu, truth in zip(gpus, run.truths):
        assert_totals_equal(gpu, truth)
        assert (gpu["steps"], gpu["recomputed"]) == (7, False)
        assert (gpu["ran"]["framework"], len(gpu["ran"]["sharded"])) == (
            RAN.get(setup) or RAN[setup.split("-")[0]]
        )
        assert gpu["ranges"] == [], "the framework's own are not the user's"
        norms = [row["bytes"] for row in gpu["moment"]["modules"] if "norm" in row["name"]]
        assert max(norms, default=0) < 0.02 * gpu["max_allocated"], "a flat buffer is not its first view's"
        assert gpu["moment"]["roles"]["other"] < 0.05 * gpu["max_allocated"]
        assert {role: gpu["moment"]["roles"][role] for role in HELD} == pytest.approx(
            {role: truth[role] for role in HELD}, rel=0.02
        )

    # Early steps are labelled as they run, and later ones by inference.
    for step in (3, 7):
        forward, backward = (
            report(run.run, "--rank", 1, "--at", f"{step}:{phase}")["gpus"][0]["moment"]["roles"]
            for phase in ("forward", "backward")
        )
        for roles in (forward, backward):
            assert [roles[role] for role in HELD] == pytest.approx(
                [run.truths[1][role] for role in HELD], rel=0.02
            )
        if gradients is not None:
            assert backward["gradients"] == pytest.approx(gradients * PARAMETERS, rel=0.02)
        if gathered is not None:
            assert forward["communication"] == pytest.approx(gathered * PARAMETERS, rel=0.02)
