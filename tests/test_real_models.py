"""Code that we did not write."""

import pytest
from harness import HUGGING_FACE, PROGRAMS, assert_totals_equal, line_of, on_any_gpu, record

pytestmark = pytest.mark.usual_release(13)


def assert_accounted_for(run):
    gpu = run.gpu()
    assert_totals_equal(gpu, run.truth)
    assert gpu["moment"]["roles"]["other"] < 0.02 * gpu["max_allocated"]
    roles = run.at("3:forward")["roles"]
    for role in ("weights_trainable", "weights_frozen", "optimizer_state"):
        assert roles[role] == pytest.approx(run.truth[role], rel=0.01)
    assert not [finding for finding in run.findings() if finding["alarm"]]
    return gpu


def test_trainer_with_peft_on_gpt2(python, tmp_path):
    script = PROGRAMS / "trainer_peft.py"
    run = record(tmp_path, python, script, vgpu=on_any_gpu("rtx4090"), imports=HUGGING_FACE)
    gpu = assert_accounted_for(run)
    assert gpu["steps"] == 4
    assert gpu["parameters"] == {"trainable": run.truth["trainable"], "frozen": run.truth["frozen"]}
    assert ["eval" in run.phases(step) for step in range(1, 6)] == [False, False, True, False, True]

    site = next(row["site"] for row in gpu["moment"]["sites"] if row["role"] == "activations")
    assert "/site-packages/transformers/" in site["file"]
    assert site["user"] == {
        "file": str(script),
        "line": line_of(script, "trainer.train()"),
        "function": "<module>",
    }


def test_checkpointing_a_real_architecture_saves_what_was_said(python, tmp_path):
    plain, cured = (
        record(tmp_path / mode, python, PROGRAMS / "llama_lora.py", mode, imports=HUGGING_FACE)
        for mode in ("plain", "checkpointed")
    )
    (finding,) = plain.findings("no_recompute")
    assert finding["advice"][0]["kind"] == "checkpointing"
    assert finding["advice"][0]["peak"] == pytest.approx(cured.truth["max_allocated"], rel=0.05)
    assert [finding["kind"] for finding in cured.findings()] == ["large_tensor"]


def test_llama_7b(python, tmp_path):
    run = record(tmp_path, python, PROGRAMS / "llama_7b.py", vgpu=on_any_gpu("h100"), imports=HUGGING_FACE)
    gpu = assert_accounted_for(run)
    assert gpu["parameters"] == {"trainable": 6_738_415_616, "frozen": 0}
    # A weight, its gradient and two moments, in bfloat16.
    modules = {row["name"]: row["bytes"] for row in run.at("2:optimizer")["modules"]}
    assert modules["model.layers.0.mlp.up_proj"] == pytest.approx(4 * 2 * 11008 * 4096, rel=0.001)
    shapeless = sum(
        row["bytes"]
        for row in run.at("2:forward")["tensors"]
        if row["shape"] is None and row["role"] != "workspace"
    )
    assert shapeless == 0
