"""The workspace that the virtual cuDNN asks for, as PyTorch's counters show it."""

import pytest
from harness import FRAMEWORKS, MIB, PROGRAMS, on_vgpu, record_once

pytestmark = pytest.mark.usual_release(12)

# Elements of the input, weight and output. Each is a whole number of the allocator's units.
X, W, Y = 8 * 64 * 128 * 128, 128 * 64 * 9, 8 * 128 * 128 * 128


@pytest.fixture(scope="module")
def measured(python):
    return record_once(python, PROGRAMS / "workspaces.py", vgpu=on_vgpu()).truth


@pytest.mark.parametrize(
    ("case", "forward", "input_gradient", "weight_gradient"),
    [
        ("fp16", *[2 * (X + W + Y)] * 3),
        ("bf16", *[2 * (X + W + Y)] * 3),
        ("3-D", *[2 * (X + 3 * W + Y)] * 3),
        ("benchmark", *[2 * (X + W + Y)] * 3),
        ("fp32", 4 * (X + W), 4 * (Y + W), 4 * (X + Y)),
        ("channels-last", 0, 0, 0),
        ("1x1", 0, 0, 0),
        ("depthwise", 0, 0, 0),
        ("limited", 0, 0, 0),
    ],
)
def test_the_workspace_is_what_gets_transposed(measured, case, forward, input_gradient, weight_gradient):
    assert measured[case] == [forward, input_gradient, weight_gradient]


def test_pytorch_falls_back_when_the_workspace_does_not_fit(measured):
    assert measured["crowded"] == measured["crowded benchmark"] == [0, 0, 0]
    assert measured["ooms"] > 0


@pytest.mark.thorough
def test_published_vae_decoder(python):
    """InvokeAI's benchmark of Stable Diffusion 1.5 on an RTX 4090. The rule was fitted to such rows."""
    run = record_once(
        python, PROGRAMS / "workspaces.py", "vae", vgpu=on_vgpu("rtx4090"), PYTHONPATH=FRAMEWORKS
    )
    assert run.truth["peak"] / MIB == pytest.approx(2607.3, rel=0.01)
