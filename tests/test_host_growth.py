"""Host memory that rises with every step, and what only seems to."""

import pytest
from harness import EXAMPLES, MIB, ONE_PYTHON, PROGRAMS, line_of, record

MASKS, LOADERS = EXAMPLES / "shared_growth.py", PROGRAMS / "loaders.py"
MASK_BATCH, SAMPLE = 4 * 2048 * 2048, 3 * 512 * 512 * 4


def assert_names_the_masks(run):
    (finding,) = run.findings()
    assert finding["kind"] == "host_growth"
    assert finding["bytes"] == pytest.approx(MASK_BATCH, rel=0.15)
    assert (finding["site"]["file"], finding["site"]["line"]) == (str(MASKS), line_of(MASKS, "torch.ones"))
    assert "bool [4, 1, 2048, 2048]" in finding["text"]
    assert "itertools.cycle" in finding["advice"][0]["text"]


def test_batches_kept_from_spawned_workers(tmp_path):
    assert_names_the_masks(record(tmp_path, ONE_PYTHON, MASKS, "leak", "spawn"))


def test_batches_kept_from_forked_workers(python, tmp_path, open_page):
    run = record(tmp_path, python, MASKS, "leak", "fork", fresh=True)
    assert_names_the_masks(run)
    host = run.report()["host"]
    peak = host["peak"]
    assert peak["total"] == peak["anonymous"] + peak["shared"] + peak["pinned"]
    # Twenty are kept and four are prefetched. Worker and rank both map each, and it counts once.
    assert 20 * MASK_BATCH <= peak["shared"] <= 24 * MASK_BATCH + 4 * MIB
    masks = peak["tensors"][0]
    assert (masks["role"], masks["dtype"], masks["shape"]) == ("inputs", "bool", [4, 1, 2048, 2048])
    assert 20 <= masks["count"] <= 26
    assert sum(row["bytes"] for row in peak["sites"]) == peak["tensor_bytes"]
    assert host["steady"] > host["startup"]
    assert [(row["name"], row["rank"]) for row in host["processes"]].count(("pt_data_worker", 0)) == 2

    text = run.text()
    assert text.startswith("Host memory grows by 1")
    assert "is shared memory and cannot" in text
    page = open_page("report", run.run)
    assert "itertools.cycle" in page[".finding[data-kind=host_growth]"].inner_text()
    assert "bool [4, 1, 2048, 2048]" in page["#host-tensors"].inner_text()
    assert "pt_data_worker" in page["#host-processes"].inner_text()


@pytest.mark.parametrize("program", [(MASKS, "healthy"), (LOADERS, "deep_queue")], ids=lambda words: words[1])
def test_a_prefetch_queue_is_no_leak(program, tmp_path):
    assert record(tmp_path, ONE_PYTHON, *program).findings() == []


@pytest.mark.parametrize(
    ("variant", "per_step", "marker", "words"),
    [
        ("cached", 2 * SAMPLE, "# a sample", "2 workers of the training process"),
        ("outputs", 4 * MIB, "# an output", "CPU tensors of float32 [1048576]"),
        ("one_line", 4 * MIB, "# either size", "CPU tensors of float32 [1048576]"),
        ("named_files", 2 * SAMPLE, None, "shared-memory tensors of float32 [2, 3, 512, 512]"),
        ("pinned", 8 * MIB, None, "pinned tensors of float32 [2, 3, 512, 512]"),  # rounded up from 6 MiB
    ],
)
def test_tensors_that_pile_up(variant, per_step, marker, words, tmp_path):
    (finding,) = record(tmp_path, ONE_PYTHON, LOADERS, variant).findings("host_growth")
    # A worker's queue counts a batch before it is in shared memory, so only the pinned queue is surely full.
    tolerance = 0.05 if variant in ("pinned", "outputs", "one_line") else 0.15
    assert finding["bytes"] == pytest.approx(per_step, rel=tolerance)
    assert words in finding["text"]
    assert not marker or finding["site"]["line"] == line_of(LOADERS, marker)


@pytest.mark.parametrize(("variant", "is_in_workers"), [("objects", False), ("copy_on_write", True)])
def test_growth_that_no_tensor_explains(variant, is_in_workers, tmp_path):
    run = record(tmp_path, ONE_PYTHON, LOADERS, variant, fresh=True)
    (finding,) = run.findings()
    assert finding["bytes"] == pytest.approx(8 * MIB, rel=0.3)
    assert "no tensor explains it" in finding["text"]
    growing = {row["pid"] for row in run.report()["host"]["processes"] if row["unexplained_growth"]}
    assert growing == set(run.truth["workers"] if is_in_workers else [run.gpu()["pid"]])


def test_what_workers_inherit_counts_once(tmp_path):
    run = record(tmp_path, ONE_PYTHON, LOADERS, "inherited", fresh=True)
    host = run.report()["host"]
    assert host["peak"]["anonymous"] == pytest.approx(run.truth["anonymous"], rel=0.05)
    workers = [row for row in host["processes"] if row["pid"] in run.truth["workers"]]
    assert len(workers) == 4
    assert all(row["max_private"] < 128 * MIB for row in workers)
