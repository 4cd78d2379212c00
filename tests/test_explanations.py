"""The cause that diff names is the one thing that was changed."""

import pytest
from harness import ONE_PYTHON, PROGRAMS, diff, record


def record_variant(folder, *settings):
    return record(folder, ONE_PYTHON, PROGRAMS / "variants.py", *settings).run


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return record_variant(tmp_path_factory.mktemp("base"))


@pytest.mark.parametrize(
    ("setting", "moment", "cause"),
    [
        (
            "batch=8",
            "2:forward",
            "of activations, because the inputs of the second run are 8.0 times as large",
        ),
        (
            "depth=2",
            "peak",
            "of weights, because the first run holds 201 M parameters where the second run holds 101 M",
        ),
        (
            "dtype=bfloat16",
            "peak",
            "because the first run uses mostly float32 where the second run uses bfloat16",
        ),
        (
            "optimizer=sgd",
            "peak",
            "keeps 8.0 bytes of it for each trainable parameter where the second run keeps 4.0",
        ),
        (
            "optimizer=foreach",
            "peak",
            "of temporaries, because it needs that scratch inside its optimizer step",
        ),
    ],
)
def test_the_cause(base, tmp_path, setting, moment, cause):
    changes = diff(base, record_variant(tmp_path, setting), "--at", moment)
    text = " ".join(changes["explanation"])
    assert cause in text
    assert "recomputed" not in text
    assert sum(changes["roles"].values()) == changes["change"] != 0


def test_modules_are_matched_through_a_wrapper(base, tmp_path):
    changes = diff(base, record_variant(tmp_path, "lora=qkv"), "--at", "2:optimizer")
    modules = {row["name"]: row["bytes"] for row in changes["modules"]}
    # Each keeps its float32 weights, and loses their gradient and two moments.
    assert modules["blocks.0.up"] == pytest.approx(-3 * 4 * 2048 * 8192, rel=0.01)
    assert modules["blocks.0.qkv"] == pytest.approx(-3 * 4 * 2048 * 6144, rel=0.01)
    assert modules["blocks.0.qkv.lora_A.default"] == 4 * 4 * 2048 * 8 + 512  # With its step counter.
