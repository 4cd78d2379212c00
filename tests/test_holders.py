"""The search for what keeps tensors alive: what it names, what it withholds, and that it does no harm."""

import pytest
from harness import FRAMEWORKS, MIB, ONE_PYTHON, PROGRAMS, line_of, on_vgpu, record, record_once, run_job

pytestmark = pytest.mark.usual_release(12)

SCRIPT = PROGRAMS / "holding.py"


def at_exit(python):
    run = record_once(python, SCRIPT, "every_way", fresh=True)
    (search,) = [each for each in run.gpu()["holders"] if each["reason"] == "exit"]
    return run, {row["bytes"] // MIB: row for row in search["rows"]}


@pytest.mark.usual_release(None)
def test_each_way_of_holding_has_its_path(python):
    _, rows = at_exit(python)
    assert {size: (row["kind"], row["path"]) for size, row in rows.items() if size >= 20} == {
        20: ("variable", "plain"),
        22: ("variable", "box.inner"),
        24: ("variable", "slotted.slot"),
        26: ("variable", "listed[*]"),
        28: ("variable", "queue[*][*]"),
        30: ("variable", "load"),
        32: ("variable", "closure.<closure>.captured"),
        34: ("cycle", "<Plain>.data"),
        36: ("exception", "error.__traceback__.<fail>.local"),
        38: ("graph", "loss.grad_fn"),
        40: ("native", "<Tensor>"),
        42: ("variable", "answers[*]"),
        44: ("variable", "box.*"),
    }
    assert rows[38]["saved_by"] == "SinBackward0"
    assert rows[38]["site"]["line"] == line_of(SCRIPT, "leaf.expand(38")


def test_the_rows_sum_to_what_was_allocated(python):
    run, _ = at_exit(python)
    assert sum(row["bytes"] for row in run.gpu()["holders"][-1]["rows"]) == run.at("end")["allocated"]
    assert "20.0 MiB plain" in run.text("--holders")


def test_no_key_of_a_dictionary_is_recorded(python):
    run, _ = at_exit(python)
    (trace,) = run.run.iterdir()
    assert b"answers[*]" in trace.read_bytes()
    assert b"hush" not in trace.read_bytes()


def test_growth_is_searched_and_its_holder_is_in_each_form(open_page):
    run = record_once(ONE_PYTHON, SCRIPT, "leak")
    growth = run.findings()[0]
    assert (growth["kind"], growth["holder"]["path"]) == ("growth", "history[*]")
    assert growth["holder"]["root"]["function"] == "leak"
    assert "growth" in {search["reason"] for search in run.gpu()["holders"]}
    assert "`history` in leak()" in run.text()
    page = open_page("report", run.run)
    page.tab.get_by_text("Holder", exact=True).click()
    assert "history" in page["#flamegraph"].inner_text()


def test_with_searches_off_it_says_that_nothing_was_traced(tmp_path):
    run = record(tmp_path, ONE_PYTHON, SCRIPT, "leak", MEMTRACE_HOLDERS=0)
    assert run.gpu()["holders"] == []
    assert run.findings("growth")[0]["holder"] is None
    assert "What holds them was not traced" in run.text()


@pytest.mark.usual_release(None)
def test_a_search_changes_no_lifetime_and_unpacks_nothing(python, tmp_path):
    plain, run = (
        how(tmp_path / name, python, SCRIPT, "lifetimes") for name, how in [("a", run_job), ("b", record)]
    )
    assert run.truth == plain.truth
    assert "cycle" not in run.truth["deaths"]
    assert sum(search["reason"] != "exit" for search in run.gpu()["holders"]) >= 2


def test_it_is_safe_beside_threads_that_change_what_it_reads(python, tmp_path):
    run = record(tmp_path, python, SCRIPT, "beside_threads")
    assert run.gpu()["max_allocated"] == run.truth["max_allocated"]
    assert run.findings("growth")[0]["holder"]["path"] == "history[*]"


@pytest.mark.usual_release(None)
@pytest.mark.parametrize("job", ["long_chain", "stale_bytes"])
def test_an_awkward_graph_is_followed_to_its_end(python, job, tmp_path):
    run = record(tmp_path, python, SCRIPT, job)
    rows = [row for search in run.gpu()["holders"] for row in search["rows"]]
    assert any(row["path"] == "total.grad_fn" and row["bytes"] >= 32 * MIB for row in rows)


def test_a_large_heap_does_not_hide_a_leak(tmp_path):
    run = record(tmp_path, ONE_PYTHON, SCRIPT, "large_heap")
    assert run.findings("growth")[0]["holder"]["path"] == "history[*]"


CELLS = r"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in [
    "import torch\nmodel = torch.nn.Linear(8192, 8192).cuda()",
    "def train(size):\n    x = torch.ones(size, 8192, device='cuda')\n    model(x).sin().sum().backward()",
    "size = 2 << 30\ntorch.empty(size, dtype=torch.uint8, device='cuda')",
    "train(180_000)",
    "train(180_000 // 2)",
]:
    shell.run_cell(cell, store_history=True)
"""


def test_a_notebook_s_cells_outputs_and_last_error(tmp_path):
    (tmp_path / "job.py").write_text(CELLS)
    options = {"PYTHONPATH": FRAMEWORKS, "IPYTHONDIR": tmp_path, "vgpu": on_vgpu("rtx4090")}
    run = record(tmp_path, ONE_PYTHON, "job.py", fresh=True, **options)
    holders = {finding["kind"]: finding["holder"] for finding in run.findings()}
    assert holders["failed_attempt"]["path"].startswith("sys.last_value")
    assert (holders["large_data"]["path"], holders["large_data"]["bytes"]) == ("Out[3]", 2 << 30)
    assert "Cell In[3], line 2" in run.text("--findings")
