"""Jobs of several ranks, under each launcher."""

import os
import shlex
import socket

import pytest
from harness import (
    FRAMEWORKS,
    LIBRARY,
    MEMTRACE,
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    assert_totals_equal,
    execute,
    line_of,
    memtrace,
    on_vgpu,
    peak_memory,
    read_truths,
    record,
    record_rank,
    report,
    report_text,
    torchrun,
)
from jobs import finish, started, wait_until

LAUNCHED = PROGRAMS / "launched.py"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def assert_all_ranks_agree(run, truths, count):
    gpus = report(run)["gpus"]
    assert [(gpu["rank"], gpu["world_size"]) for gpu in gpus] == [(rank, count) for rank in range(count)]
    assert len(truths) == count
    for gpu, truth in zip(gpus, truths):
        assert_totals_equal(gpu, truth)
    return gpus


def test_plain_preloading_puts_all_ranks_in_one_run(python, tmp_path):
    command = [*on_vgpu("h100", "--gpus", 2), *torchrun(python, 2, PROGRAMS / "distributed.py", "ddp")]
    result = execute(*command, cwd=tmp_path, LD_PRELOAD=LIBRARY, TRUTH=tmp_path / "truth")
    (run,) = tmp_path.glob("memtrace-*")
    assert len(list(run.iterdir())) == 2, "the launcher writes nothing"
    assert result.stderr.count(f"memtrace report {run}") == 2

    gpus, truths = report(run)["gpus"], read_truths(tmp_path)
    assert [(gpu["rank"], gpu["device"], gpu["world_size"]) for gpu in gpus] == [(0, 0, 2), (1, 1, 2)]
    assert gpus[0]["uuid"] != gpus[1]["uuid"]
    for gpu, truth in zip(gpus, truths):
        assert_totals_equal(gpu, truth)
    buckets = report(run, "--at", "1:forward")["gpus"][0]["moment"]["roles"]["communication"]
    assert buckets == pytest.approx(truths[0]["weights_trainable"], rel=0.02)

    # Rank 1 has the larger batch.
    assert "on rank 1," in memtrace("report", run).stdout
    assert "on rank 0," in memtrace("report", run, "--rank", 0).stdout
    assert [gpu["rank"] for gpu in report(run, "--rank", 1)["gpus"]] == [1]


def test_eight_ranks_and_the_one_that_is_fuller(open_page, tmp_path):
    run = record(tmp_path, ONE_PYTHON, LAUNCHED, ranks=8, vgpu=on_vgpu("h100", "--gpus", 8))
    assert_all_ranks_agree(run.run, run.truths, 8)
    peaks = [truth["max_allocated"] for truth in run.truths]
    (finding,) = report(run.run)["findings"]
    assert (finding["kind"], finding["rank"], finding["bytes"]) == (
        "imbalance",
        7,
        peaks[7] - sorted(peaks)[3],
    )
    assert finding["site"]["line"] == line_of(LAUNCHED, "batch is larger")
    text = memtrace("report", run.run).stdout
    assert "on rank 7," in text.splitlines()[0]
    assert len(text.splitlines()) <= 40
    assert "Imbalance: rank 7 peaks" in run.text()
    assert finding["text"] in open_page("report", run.run).tab.inner_text("#ranks")


def test_two_nodes_name_one_folder(tmp_path):
    def node(number):
        layout = ["--nnodes", 2, "--node-rank", number, "--nproc-per-node", 2]
        meeting = ["--master-addr", "127.0.0.1", "--master-port", port]
        launcher = [ONE_PYTHON.with_name("torchrun"), *layout, *meeting, LAUNCHED]
        gpus = on_vgpu(
            "a10", "--gpus", 2, "--network", "--write", "/dev/shm"
        )  # Each has a sandbox of its own.
        return [*gpus, MEMTRACE, "run", "-o", "run", "--", *launcher]

    port = free_port()
    with started(*node(1), cwd=tmp_path) as second:
        execute(*node(0), cwd=tmp_path, TRUTH=tmp_path / "truth")
        assert second.wait(timeout=120) == 0
    gpus = assert_all_ranks_agree(tmp_path / "run", read_truths(tmp_path), 4)
    assert [gpu["device"] for gpu in gpus] == [0, 1, 0, 1]


@pytest.mark.parametrize("launcher", ["accelerate", "deepspeed", "spawn"])
def test_other_launchers(launcher, tmp_path):
    port = free_port()
    command = {
        "accelerate": [
            "-m",
            "accelerate.commands.launch",
            "--multi_gpu",
            "--num_processes=2",
            f"--main_process_port={port}",
            LAUNCHED,
        ],
        "deepspeed": ["-m", "deepspeed.launcher.runner", "--num_gpus=2", f"--master_port={port}", LAUNCHED],
        "spawn": [LAUNCHED, "spawn", 2],
    }[launcher]
    settings = {
        "PYTHONPATH": FRAMEWORKS if launcher == "deepspeed" else "",
        "TRUTH": tmp_path / "truth",
        "REVERSED": 1,
    }
    execute(*on_vgpu("a10", "--gpus", 2), ONE_PYTHON, *command, cwd=tmp_path, LD_PRELOAD=LIBRARY, **settings)
    (run,) = tmp_path.glob("memtrace-*")
    assert_all_ranks_agree(run, read_truths(tmp_path), 2)


@pytest.mark.parametrize("output", [[], ["-o", "out"]], ids=["no folder named", "one folder named"])
def test_each_of_mpiruns_tasks_starts_its_own_memtrace(output, allocate, tmp_path):
    """Inside a Slurm job, whose own task number they all inherit."""
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 3]
    task = [*on_vgpu(), MEMTRACE, "run", *output, "--", allocate, MIB]
    execute(*mpirun, *task, cwd=tmp_path, SLURM_PROCID=0, SLURM_NTASKS=3)
    (run,) = tmp_path.iterdir()
    assert [(gpu["rank"], gpu["world_size"]) for gpu in report(run)["gpus"]] == [(0, 3), (1, 3), (2, 3)]
    if not output:
        execute(*mpirun, *task, cwd=tmp_path)
        assert len(list(tmp_path.iterdir())) == 2, "another job gets another folder"


def test_sruns_tasks_share_a_folder(allocate, tmp_path):
    """With the variables that srun documents, since it needs a cluster."""
    for step in (0, 1):
        for task in (0, 1):
            slurm = {"JOB_ID": 77, "STEP_ID": step, "PROCID": task, "NTASKS": 2, "STEP_NUM_TASKS": 2}
            variables = {f"SLURM_{name}": value for name, value in slurm.items()}
            execute(*on_vgpu(), allocate, MIB, cwd=tmp_path, LD_PRELOAD=LIBRARY, **variables)
    runs = sorted(tmp_path.iterdir())
    assert [run.name for run in runs] == ["memtrace-slurm-77.0", "memtrace-slurm-77.1"]
    assert [[gpu["rank"] for gpu in report(run)["gpus"]] for run in runs] == [[0, 1]] * 2


@pytest.mark.parametrize(
    ("settings", "recorded", "complaint"),
    [
        ({"MEMTRACE_RANKS": "3"}, [3], None),
        ({"MEMTRACE_RANKS": "0, 2-3"}, [0, 2, 3], None),
        ({"MEMTRACE_DORMANT": "1"}, [], None),
        ({"MEMTRACE_DORMANT": "0"}, [0, 1, 2, 3], None),
        ({"MEMTRACE_RANKS": "first"}, [0, 1, 2, 3], "is no list of ranks"),
        ({"MEMTRACE_RANKS": "4"}, [], "names no rank of this job"),
    ],
    ids=str,
)
def test_choosing_ranks(settings, recorded, complaint, allocate, tmp_path):
    said = [
        record_rank(tmp_path / "run", rank, allocate, MIB, WORLD_SIZE=4, **settings).stderr
        for rank in range(4)
    ]
    gpus = report(tmp_path / "run")["gpus"] if (tmp_path / "run").exists() else []
    assert [gpu["rank"] for gpu in gpus] == recorded
    assert [rank for rank in range(4) if "memtrace: rank" in said[rank]] == recorded
    if recorded:
        assert (f"has {len(recorded)} of the job's 4 ranks" in report_text(tmp_path / "run")) == (
            len(recorded) < 4
        )
    assert "".join(said).count("MEMTRACE_RANKS") == bool(complaint)
    assert not complaint or complaint in said[0]


def test_one_spawned_rank_records_and_another_is_woken(tmp_path):
    command = [MEMTRACE, "run", "-o", "run", "--ranks", 1, "--", ONE_PYTHON, LAUNCHED, "spawn", 2]
    with started(*on_vgpu("a10", "--gpus", 2), *command, cwd=tmp_path, STEPS=10**9) as job:
        wait_until(lambda: (tmp_path / "ready").exists() or job.poll() is not None)
        assert [gpu["rank"] for gpu in report(tmp_path / "run")["gpus"]] == [1]
        memtrace("attach", "--rank", 0, "--job", job.pid, "--steps", 2, "-o", tmp_path / "run")
        (tmp_path / "stop").touch()
        assert job.wait(timeout=120) == 0
    woken, whole = report(tmp_path / "run")["gpus"]
    assert (woken["rank"], woken["steps"], woken["attached"], woken["unseen"]) == (0, 2, True, [])
    assert woken["moment"]["roles"]["communication"] == pytest.approx(4 * 1024 * 1025, rel=0.01), (
        "DDP's older bucket"
    )
    assert_totals_equal(whole, read_truths(tmp_path)[1])
    assert whole["unseen"] == []


def test_several_jobs_are_listed(vigilant, tmp_path):
    def launch(route):
        task = f"RANK=4321 WORLD_SIZE=5000 {vigilant} wait; true"
        return started(*on_vgpu(), *route, "sh", "-c", task, cwd=tmp_path)

    with launch([]) as first, launch([MEMTRACE, "run", "--dormant", "--"]) as second:
        for job in (first, second):
            job.stdout.readline()
        said = wait_until(lambda: memtrace("attach", "--rank", 4321, status=2).stderr)
        assert {tuple(line.split()[:2]) for line in said.splitlines()[1:3]} == {
            (str(job.pid), "4321") for job in (first, second)
        }
        assert "--job" in said.splitlines()[-1]
        assert "no process of job" in memtrace("attach", "--rank", 1, "--job", first.pid, status=2).stderr
        for job, choice in ((first, ["--rank", 4321, "--job"]), (second, ["--pid"])):
            result = memtrace("attach", *choice, job.pid, "--duration", 0.01, cwd=tmp_path)
            assert "rank 4321" in result.stdout
            finish(job)


@pytest.mark.parametrize("layout", ["split", "replicated"])
def test_one_process_with_two_devices(layout, tmp_path):
    run = record(
        tmp_path, ONE_PYTHON, PROGRAMS / "several_devices.py", layout, vgpu=on_vgpu("a10", "--gpus", 2)
    )
    gpus = report(run.run)["gpus"]
    assert [(gpu["rank"], gpu["device"], gpu["steps"]) for gpu in gpus] == [(0, 0, 3), (0, 1, 3)]
    for gpu, truth in zip(gpus, run.truths):
        assert_totals_equal(gpu, truth)
        assert gpu["moment"]["roles"]["weights_trainable"] == pytest.approx(truth["weights"], rel=0.01)
    fuller = 1 if layout == "split" else 0
    assert f"Imbalance: GPU {fuller} peaks" in run.text()


def record_ranks(allocate, run, sizes, *more):
    """In one sandbox, which takes longer to set up than a rank takes to run."""
    lines = (
        shlex.join([f"RANK={rank}", str(allocate), str(size * MIB), *more]) for rank, size in enumerate(sizes)
    )
    job = {"LD_PRELOAD": LIBRARY, "MEMTRACE_OUTPUT": run, "WORLD_SIZE": len(sizes)}
    execute(*on_vgpu(), "sh", "-ec", "\n".join(lines), **job)


@pytest.mark.parametrize(
    ("sizes", "named"),
    [
        ([1000, 1050, 1020], None),
        ([4, 20], None),
        ([1000, 1500, 1020], "rank 1 peaks 480.0 MiB (47%) above rank 2, the median"),
        ([1000, 1001, 500], "rank 1 peaks 501.0 MiB (100%) above rank 2, the lowest"),
    ],
    ids=["even", "small", "one is fuller", "one is emptier"],
)
def test_what_counts_as_imbalance(sizes, named, allocate, tmp_path):
    record_ranks(allocate, tmp_path, sizes)
    texts = [finding["text"] for finding in report(tmp_path)["findings"]]
    assert [named in text for text in texts] == [True] * bool(named)


def test_256_ranks(allocate, tmp_path):
    record_ranks(allocate, tmp_path / "short", [100 + rank for rank in range(256)])
    assert (
        "of 256, the highest is 255: 355.0 MiB, the median 127: 227.0 MiB, and the lowest 0: 100.0 MiB"
        in report_text(tmp_path / "short")
    )
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    on_one_core = execute(*one_core, MEMTRACE, "report", tmp_path / "short", "--json")
    assert on_one_core.stdout == memtrace("report", tmp_path / "short", "--json").stdout

    # 10 million events in all, which would take 80 MB if even one word of each were kept.
    record_ranks(allocate, tmp_path / "long", [100], "churn")
    (trace,) = (tmp_path / "long").iterdir()
    for rank in range(1, 256):
        os.link(trace, trace.with_stem(f"copy-{rank}"))
    short, long = (peak_memory("report", tmp_path / name) for name in ("short", "long"))
    assert long < short + 4 * MIB
