"""Recurrent networks, transforms, solvers and sparse products on the virtual GPU."""

import pytest
from harness import PROGRAMS, on_vgpu, record_once, run_job

pytestmark = pytest.mark.usual_release(13)

OPERATORS = PROGRAMS / "operators.py"

# PyTorch checks or branches on these operators' values, so stand-ins can fail them.
NEED_VALUES = ("eig (", "matrix_exp (", "istft")


@pytest.mark.parametrize("values", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_they_run_forward_and_backward(python, tmp_path, values):
    run = run_job(tmp_path, python, OPERATORS, vgpu=on_vgpu("h100", values=values))
    failures = run.truth["failures"]
    assert {name: failures[name] for name in failures if not name.startswith(NEED_VALUES)} == {}
    assert "unsupported" not in run.result.stderr


@pytest.fixture(scope="module")
def sizes(python):
    return record_once(python, OPERATORS, "measure", vgpu=on_vgpu()).truth


@pytest.mark.parametrize(("kind", "reserve", "states"), [("LSTM", 736_000_000, 2), ("GRU", 864_000_000, 1)])
def test_what_a_recurrent_network_keeps_for_backward(sizes, kind, reserve, states):
    """The reserves are from pytorch/pytorch issue 2895, to which the rule was fitted."""
    output, first_and_last_state = 1000 * 25 * 320 * 4, 2 * 4 * 25 * 320 * 4
    assert sizes[kind] == pytest.approx(reserve + output + states * first_and_last_state, rel=0.001)


def test_recurrent_weights_fill_one_block(sizes):
    block, parameters = sizes["weights"]
    assert block == parameters


def test_a_transform_takes_one_copy_or_eight_for_a_prime_length(sizes):
    assert (sizes["fft 1024"], sizes["fft 1021"]) == (256 * 1024 * 8, 8 * 256 * 1021 * 8)


def test_a_solver_takes_a_workspace(sizes):
    assert sizes["eigh"] == pytest.approx(4 * 1024 * 1024 * 4, rel=0.01)


def test_sparse_results_have_entries(sizes):
    """Of two diagonals of 512. A sum cannot know that they coincide."""
    assert sizes["entries"] == [512, 1024]
