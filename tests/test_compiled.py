"""torch.compile, with its real compiler."""

import pytest
from harness import PROGRAMS, assert_totals_equal, record, run_job

pytestmark = pytest.mark.usual_release(13)


@pytest.mark.parametrize("mode", ["default", pytest.param("reduce-overhead", marks=pytest.mark.thorough)])
def test_the_graphs_are_the_same_and_the_figures_right(python, mode, tmp_path):
    command = [python, PROGRAMS / "compiled.py", mode]
    traced = record(tmp_path / "traced", *command)
    alone = run_job(tmp_path, *command).truth
    # Not the count of allocations: the first to compile also tunes its kernels.
    for fact in ("graphs", "breaks", "skips", "max_allocated"):
        assert traced.truth[fact] == alone[fact], fact
    assert (alone["graphs"], alone["breaks"], alone["skips"]) == (1, 0, 0)

    gpu = traced.gpu()
    assert_totals_equal(gpu, traced.truth)
    assert (gpu["steps"], gpu["step_source"], gpu["recomputed"]) == (5, "optimizer", None)
    assert (gpu["ran"]["compiled"], gpu["ran"]["offloaded"]) == (True, {})
    roles = traced.at("5:optimizer")["roles"]
    for role in ("weights_trainable", "optimizer_state"):
        assert roles[role] == pytest.approx(alone[role], rel=0.01)
    assert not any(finding["alarm"] for finding in traced.findings())
