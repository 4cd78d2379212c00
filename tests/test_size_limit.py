"""A trace stays under MEMTRACE_MAX_SIZE, and still gives the answers that a whole one would."""

import json

import pytest
from harness import (
    LIBRARY,
    MEMTRACE,
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    assert_totals_equal,
    diff,
    execute,
    line_of,
    memtrace,
    on_vgpu,
    record,
    report,
)
from jobs import started, wait_until

STEPS, SPIKE = 2400, 700
LONG_RUN = PROGRAMS / "long_run.py"


def size_of(run):
    return sum(path.stat().st_size for path in run.iterdir())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return record(tmp_path_factory.mktemp("whole"), ONE_PYTHON, LONG_RUN, STEPS, SPIKE, "varied")


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    return record(folder, ONE_PYTHON, LONG_RUN, STEPS, SPIKE, "varied", MEMTRACE_MAX_SIZE="1MiB")


def test_totals_are_pytorchs(capped, whole):
    assert size_of(capped.run) <= MIB
    gpu = capped.gpu()
    assert (gpu["steps"], gpu["ended"], whole.gpu()["abridged"]) == (STEPS, "exit", None)
    assert (gpu["allocations"], gpu["max_allocated"]) == (
        capped.truth["allocations"],
        max(capped.truth["peaks"]),
    )
    assert (gpu["max_reserved"], gpu["lost_events"]) == (whole.gpu()["max_reserved"], 0)


@pytest.mark.parametrize(
    "moment", ["peak", "steady", "end", "2:forward", f"{SPIKE}:backward", f"{STEPS}:forward"]
)
def test_what_is_kept_is_as_in_the_whole_trace(capped, whole, moment):
    ours, theirs = capped.at(moment, "--segments"), whole.at(moment, "--segments")
    for part in ("step", "phase", "allocated", "roles", "dtypes", "sites", "modules", "tensors"):
        assert ours[part] == theirs[part], part
    assert [row["bytes"] for row in ours["segments"]] == [row["bytes"] for row in theirs["segments"]]
    assert ours["overhead"]["cache"] == theirs["overhead"]["cache"]
    assert diff(capped.run, whole.run, "--at", moment)["identical"]


def test_growth_is_right(capped):
    (growth,) = capped.findings("growth")
    blocks = [-(-4 * (1024 + step * 7919 % 4099) // 512) * 512 for step in range(1, STEPS + 1)]
    assert growth["bytes"] == pytest.approx(sum(blocks) / STEPS, rel=0.01)
    assert growth["site"]["line"] == line_of(LONG_RUN, "kept.append")


def test_it_says_which_steps_it_has(capped):
    kept = capped.gpu()["abridged"]["kept_steps"]
    assert (kept[0], kept[-1][1]) == ([0, 5], STEPS)
    assert any(first <= SPIKE <= last for first, last in kept)
    assert "reached its size limit" in capped.text()
    missing = next(step for step in range(STEPS) if not any(first <= step <= last for first, last in kept))
    error = memtrace("report", capped.run, "--at", f"{missing}:forward", status=2).stderr
    assert f"step {missing} was summarised" in error
    assert "0 to 5" in error


def test_every_steps_peak_is_in_the_export(capped, tmp_path):
    memtrace("export", capped.run, "--format", "perfetto", "-o", tmp_path / "out.json")
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    heights = {
        sum(event["args"].values())
        for event in events
        if event["ph"] == "C" and "temporaries" in event["args"]
    }
    peaks = capped.truth["peaks"]
    # At this cap, two steps may share a summary.
    assert all(any(peak in heights for peak in peaks[step : step + 3]) for step in range(STEPS - 3))


def test_the_page_opens(capped, open_page):
    assert "reached its size limit" in open_page("report", capped.run).tab.inner_text("body")


def test_an_oom_in_the_middle_is_kept(tmp_path):
    (tmp_path / "job.py").write_text("""
import torch, truth
model = torch.nn.Linear(64, 64).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(1, 10001):
    rows, copies = (64, 1) if step % 300 else (1, 1 << 30)
    try:
        model(torch.empty(rows, 64, device="cuda").expand(copies, -1, -1)).sum().backward()
    except torch.OutOfMemoryError:
        model(torch.empty(1, 64, device="cuda")).sum().backward()
    optimizer.step()
truth.write()
""")
    run = record(tmp_path, ONE_PYTHON, tmp_path / "job.py", MEMTRACE_MAX_SIZE="1MiB")
    gpu = run.gpu()
    assert gpu["abridged"]
    assert_totals_equal(gpu, run.truth)
    assert [(oom["step"], oom["phase"], oom["caught"]) for oom in gpu["ooms"]] == [
        (step, "forward", True) for step in range(300, 10000, 300)
    ]
    assert run.at("oom")["roles"]["weights_trainable"] == 64 * 64 * 4 + 512


def test_names_without_end_cannot_fill_it(tmp_path):
    run = record(tmp_path, ONE_PYTHON, PROGRAMS / "endless_names.py", 3000, MEMTRACE_MAX_SIZE="1MiB")
    gpu = run.gpu()
    assert size_of(run.run) <= MIB
    assert_totals_equal(gpu, run.truth)
    assert gpu["steps"] == 3000
    assert "later ones were left out" in run.text()


def test_a_larger_trace_and_its_draft_share_the_limit(allocate, tmp_path):
    """The kernel would refuse either file more than its share."""
    limit = ["prlimit", f"--fsize={9 * MIB // 2}"]
    run = record(tmp_path, *limit, allocate, MIB, *["churn"] * 110, vgpu=on_vgpu(), MEMTRACE_MAX_SIZE="8MiB")
    gpu = run.gpu()
    assert gpu["abridged"] == {"kept_steps": [[0, 0]]}
    assert (gpu["allocations"], gpu["lost_events"]) == (1 + 110 * 20000, 0)


def test_a_live_set_too_large_for_it_is_said_and_counted(tmp_path):
    source = "import torch; kept = [torch.empty(1, device='cuda') for _ in range(150000)]; print(len(kept))"
    run = record(tmp_path, ONE_PYTHON, "-c", source, MEMTRACE_MAX_SIZE="1MiB")
    assert run.result.stdout == "150000\n"
    (warning,) = run.warnings
    assert "Raise MEMTRACE_MAX_SIZE" in warning
    assert run.gpu()["lost_events"] > 0
    assert size_of(run.run) <= MIB


def pids_in(run):
    return {int(path.name.split("-")[-2]) for path in run.glob("*.mtrace")}


@pytest.mark.parametrize(
    ("how", "count"),
    [
        ("fork", 100),
        *(pytest.param(*case, marks=pytest.mark.thorough) for case in [("fork", 2000), ("exec", 12)]),
    ],
)
def test_workers_that_have_ended_share_one_limit(how, count, tmp_path):
    """The rank has one limit, they have another, and the last was still running when it was applied."""
    run = record(tmp_path, ONE_PYTHON, PROGRAMS / "workers.py", how, count, MEMTRACE_MAX_SIZE="1MiB")
    assert size_of(run.run) <= 3 * MIB
    assert {run.truth[who] for who in ("pid", "largest", "last")} <= pids_in(run.run)
    assert_totals_equal(run.gpu(), run.truth)
    assert run.report()["workers_removed"]
    assert "traces of some were removed" in run.text()
    assert "PASS" in memtrace("check", run.run, "--max-peak", "1GiB").stdout


def test_a_run_reads_while_its_workers_traces_are_removed(tmp_path):
    tracer = [MEMTRACE, "run", "--max-size=1MiB", "-o", tmp_path / "run", "--"]
    with started(*on_vgpu(), *tracer, ONE_PYTHON, PROGRAMS / "workers.py", "fork", 10**6, cwd=tmp_path):
        wait_until(lambda: len(list(tmp_path.glob("run/*.mtrace"))) > 2)
        seen = set()
        while len(seen) < 100:
            assert report(tmp_path / "run")["gpus"][0]["max_allocated"] == 4096
            seen |= pids_in(tmp_path / "run")


def test_workers_that_run_together_are_bounded_too(tmp_path):
    run = record(tmp_path, ONE_PYTHON, PROGRAMS / "workers.py", "together", 60, MEMTRACE_MAX_SIZE="1MiB")
    assert size_of(run.run) <= 2 * MIB
    assert {run.truth["pid"], run.truth["largest"]} <= pids_in(run.run)
    (alone,) = run.run.glob(f"*-{run.truth['largest']}-*.mtrace")
    assert "Name the run's folder" in memtrace("report", alone, status=2).stderr


def test_no_worker_removes_a_ranks_trace_or_an_earlier_jobs(tmp_path):
    source = """
import os, torch
def in_child(work):
    if not (pid := os.fork()):
        work()
        os._exit(0)
    os.waitpid(pid, 0)
    return pid
def use_gpu():
    torch.empty(1024), torch.empty(1, device="cuda")
def train():
    torch.ones(1024, requires_grad=True).sum().backward()
print(*[in_child(work) for work in (use_gpu, train) * 4])
[in_child(lambda: torch.empty(1024)) for _ in range(20)]
"""
    variables = {"LD_PRELOAD": LIBRARY, "MEMTRACE_OUTPUT": tmp_path, "MEMTRACE_MAX_SIZE": "1MiB"}
    ranks = execute(*on_vgpu(), ONE_PYTHON, "-c", source, **variables).stdout.split()
    first_job = pids_in(tmp_path)
    assert set(map(int, ranks)) < first_job
    assert len(first_job) <= len(ranks) + 6
    for path in tmp_path.glob("*.mtrace"):
        start, _, time = path.stem.rpartition("-")
        path.rename(path.with_stem(f"{start}-{int(time) - 60}"))
    execute(*on_vgpu(), ONE_PYTHON, "-c", source, **variables)
    assert first_job < pids_in(tmp_path)


@pytest.mark.parametrize(("size", "cure"), [("lots", "such as 24GiB"), ("100KiB", "1MiB or more")])
def test_run_refuses_a_bad_size(size, cure, tmp_path):
    assert cure in memtrace("run", "--max-size", size, "--", "true", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(("size", "taken"), [("lots", "1 GiB"), ("100", "1 MiB")])
def test_a_bad_variable_is_said_and_the_job_goes_on(allocate, size, taken, tmp_path):
    variables = {"LD_PRELOAD": LIBRARY, "MEMTRACE_OUTPUT": tmp_path, "MEMTRACE_MAX_SIZE": size}
    assert execute(*on_vgpu(), allocate, MIB, **variables).stderr.count(f"taken as {taken}") == 1
    assert report(tmp_path)["gpus"][0]["max_allocated"] == MIB
