"""Jobs that are killed, and endings that are no kill. A folder of files stands in for the cgroup."""

import signal

import pytest
from harness import (
    EXAMPLES,
    MEMTRACE,
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    line_of,
    on_any_gpu,
    record,
    report,
    torchrun,
)
from jobs import started

OFFLOAD, ENDINGS = EXAMPLES / "offload_init.py", PROGRAMS / "endings.py"
LIMIT = 2048 * MIB


def write_cgroup(folder, version, kills):
    folder.mkdir(exist_ok=True)
    files = {
        1: {
            "memory.limit_in_bytes": f"{LIMIT}\n",
            "memory.stat": f"total_cache {300 * MIB}\ntotal_rss {1900 * MIB}\ntotal_shmem {100 * MIB}\n",
            "memory.oom_control": f"oom_kill_disable 0\nunder_oom 0\noom_kill {kills}\n",
        },
        2: {
            "memory.max": f"{LIMIT}\n",
            "memory.stat": f"anon {1900 * MIB}\nfile {300 * MIB}\nshmem {100 * MIB}\n",
            "memory.events": f"oom 1\noom_kill {kills}\n",
        },
    }
    for name, text in files[version].items():
        (folder / name).write_text(text)
    return folder


def test_a_kill_at_start_up_is_explained_from_the_trace_alone(python, tmp_path):
    run = record(tmp_path, python, OFFLOAD, "killed", fresh=True, status=-signal.SIGKILL)
    parameters = int(run.result.stdout.split()[0])
    killed, copies, rounding = run.findings()
    assert (killed["kind"], copies["kind"], rounding["kind"]) == (
        "killed",
        "duplicate_weights",
        "pinned_rounding",
    )
    assert copies["bytes"] == 6 * parameters
    assert "The true peak is at least the one seen" in killed["text"]

    peak = run.report()["host"]["peak"]
    assert (peak["at_least"], peak["step"], peak["phase"]) == (True, 0, "setup")
    by_line = {row["site"]["line"]: row["bytes"] for row in peak["sites"]}
    sizes = {".bfloat16()": 2 * parameters, "torch.cat": 2 * parameters, ".float()": 4 * parameters}
    for marker, size in (sizes | {"pin_memory": 256 * MIB}).items():
        assert by_line[line_of(OFFLOAD, marker)] == size
        assert f"offload_init.py:{line_of(OFFLOAD, marker)}" in killed["text"]
    assert killed["bytes"] >= peak["tensor_bytes"]
    assert peak["pinned"] == 256 * MIB
    assert rounding["bytes"] == 256 * MIB - (2**27 + 4096)
    assert rounding["site"]["line"] == line_of(OFFLOAD, "pin_memory")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kills", [3, 4], ids=["by_a_user", "by_the_kernel"])
def test_the_cgroups_counter_tells_who_killed(version, kills, allocate, tmp_path):
    cgroup = write_cgroup(tmp_path / "cgroup", version, 3)
    command = [*on_any_gpu(), MEMTRACE, "run", "-o", "run", "--", allocate, 1000, "wait"]
    with started(*command, cwd=tmp_path, MEMTRACE_CGROUP=cgroup) as job:
        job.stdout.readline()
        assert report(tmp_path / "run")["findings"] == []
        job.kill()
        job.wait()
    write_cgroup(cgroup, version, kills)
    result = report(tmp_path / "run")
    assert result["gpus"][0]["ended"] == ("oom_killed" if kills == 4 else "unknown")
    (finding,) = result["findings"]
    assert ("killed by the kernel" in finding["text"]) == (kills == 4)
    peak = result["host"]["peak"]
    assert (result["host"]["limit"], peak["free"]) == (LIMIT, 48 * MIB)
    assert (peak["buff_cache"], peak["page_cache"]) == (300 * MIB, 200 * MIB)


def test_a_worker_that_the_kernel_killed(tmp_path):
    cgroup = write_cgroup(tmp_path / "cgroup", 2, 3)
    run = record(tmp_path, ONE_PYTHON, ENDINGS, "worker_killed", MEMTRACE_CGROUP=cgroup)
    (finding,) = run.findings()
    assert finding["text"].startswith("A worker of rank 0")
    assert run.gpu()["ended"] == "exit"


def test_a_workers_exit_is_no_kill(tmp_path):
    run = record(tmp_path, ONE_PYTHON, ENDINGS, "worker_exits")
    assert len(list(run.run.iterdir())) == 2
    assert run.findings() == []
    assert not run.report()["host"]["peak"]["at_least"]


@pytest.mark.parametrize(("how", "killed"), [("rank_fails", []), ("rank_killed", [1])])
def test_torchrun_ending_its_ranks_is_no_kill(how, killed, tmp_path):
    run = record(tmp_path, *torchrun(ONE_PYTHON, 2, ENDINGS, how), status=1)
    assert [finding["rank"] for finding in run.findings("killed")] == killed
    assert "This process was stopped" in run.text("--rank", 0)
