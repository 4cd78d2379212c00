"""The shortcuts of the hot path, against stacks that are worked out afresh."""

import re

import pytest
from harness import HUGGING_FACE, PROGRAMS, assert_totals_equal, memtrace, record

pytestmark = pytest.mark.usual_release(12)


def train(folder, python, model, **variables):
    imports = HUGGING_FACE if model == "llama" else ()
    return record(folder, python, PROGRAMS / "restless.py", model, imports=imports, **variables)


@pytest.mark.parametrize("model", ["llama", "plain"])
def test_no_recognised_stack_or_predicted_site_is_wrong(tmp_path, python, model):
    checked = train(tmp_path / "checked", python, model, MEMTRACE_CHECK_STACKS=1)
    counts = re.search(
        r"of (\d+) recognised stacks and (\d+) predicted sites, (\d+) were", checked.result.stderr
    )
    recognised, predicted, wrong = map(int, counts.groups())
    assert wrong == 0
    assert min(recognised, predicted) > 0.7 * checked.truth["allocations"]

    # That run wrote what it had worked out, and this one writes what it predicts.
    quick = train(tmp_path / "quick", python, model)
    assert_totals_equal(quick.gpu(), quick.truth)
    for moment in "9:forward", "17:backward", "30:optimizer":
        first, second = (each.at(moment) for each in (checked, quick))
        assert all(first[rows] == second[rows] for rows in ("allocated", "modules"))
        first, second = (
            memtrace("export", each.run, "--format=folded", "--at", moment, "-o", "-").stdout
            for each in (checked, quick)
        )
        assert first == second
