"""A promised peak allows for the tensors that the cure, applied as it is worded, leaves alive."""

import pytest
from harness import ONE_PYTHON, PROGRAMS, record_once


def promised_and_cured(job, kind):
    (finding,) = record_once(ONE_PYTHON, PROGRAMS / "lifetimes.py", job).findings(kind)
    advice = finding["advice"][0]
    cured = record_once(ONE_PYTHON, PROGRAMS / "lifetimes.py", job, advice["setting"])
    return advice["peak"], cured.truth["max_allocated"]


@pytest.mark.parametrize(
    ("job", "kind"),
    [
        ("teacher", "unused_gradients"),
        ("residual_teacher", "unused_gradients"),
        ("scoring", "unused_graph"),
        ("scoring_images", "unused_graph"),
        ("side_call", "unused_graph"),
        ("named_and_kept", "growth"),
        ("named_and_kept_with_graph", "growth"),
    ],
)
def test_the_cure_as_worded_gives_the_promised_peak(job, kind):
    promised, cured = promised_and_cured(job, kind)
    assert promised == pytest.approx(cured, rel=0.05)


@pytest.mark.parametrize("job", ["kept_with_graph", "slice_kept_with_graph"])
def test_results_kept_with_their_graphs_are_told_more_than_to_detach(job):
    """The trace cannot tell that the step's backward pass has no use for that call's four tensors."""
    promised, cured = promised_and_cured(job, "growth")
    assert cured <= promised <= cured + 4 * 8192 * 512 * 4


def test_a_state_that_is_carried_between_backward_passes_is_told_to_detach():
    """To leave out retain_graph=True, and do no more, would crash it."""
    promised, cured = promised_and_cured("state_carried_through_accumulation", "kept_by_name")
    assert cured <= promised


@pytest.mark.parametrize(
    ("job", "cure", "words"),
    [
        ("convolutions", "checkpointing", "except any with inplace=True"),
        ("convolutions_that_score", "slices", "in eval mode"),
    ],
)
def test_a_cure_says_where_it_would_do_harm(job, cure, words):
    findings = record_once(ONE_PYTHON, PROGRAMS / "lifetimes.py", job).findings()
    texts = [advice["text"] for each in findings for advice in each["advice"] if advice["kind"] == cure]
    assert texts and all(words in text for text in texts)
