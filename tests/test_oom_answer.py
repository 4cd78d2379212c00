"""The answer that comes under the traceback of a job that dies of an OOM."""

import shlex

import pytest
from harness import ONE_PYTHON, PROGRAMS, line_of, memtrace, on_vgpu, record, torchrun

DYING = PROGRAMS / "dying.py"
OPENING = "Out of memory in step"


def die(folder, *command, status=1, **options):
    return record(folder, *command, vgpu=on_vgpu("t4"), status=status, **options)


def answer_in(stderr):
    """It is the last thing that the job prints, and the only answer."""
    assert stderr.count(OPENING) == 1, stderr[-3000:]
    return stderr[stderr.rindex("\nmemtrace: ", 0, stderr.index(OPENING)) :].strip()


def assert_is_whole(answer, run):
    words = " ".join(answer.split())
    assert len(answer.splitlines()) <= 12
    assert "asked for 256.0 MiB" in words  # 16384 x 4096 floats
    assert "The card's" in words and "`history`" in words and "\n  - " in answer
    assert shlex.split(answer.splitlines()[-1].partition(": ")[2]) == ["memtrace", "report", str(run)]


def test_it_follows_the_traceback(tmp_path):
    job = die(tmp_path / "my job", ONE_PYTHON, DYING, "dies", fresh=True)
    answer = answer_in(job.result.stderr)
    assert_is_whole(answer, job.run)
    assert f"dying.py:{line_of(DYING, '# asks')}" in answer
    assert job.result.stdout == ""
    assert job.result.stderr.index("OutOfMemoryError") < job.result.stderr.index(answer)
    brief = memtrace("report", job.run, "--brief", cwd=tmp_path).stdout
    assert " ".join(brief.split()) in " ".join(answer.split())


@pytest.mark.parametrize("ending", ["wraps", "forks", pytest.param("spawns", marks=pytest.mark.thorough)])
def test_other_deaths_get_it_once(tmp_path, ending):
    job = die(tmp_path, ONE_PYTHON, DYING, ending, fresh=ending == "spawns")
    assert_is_whole(answer_in(job.result.stderr), job.run)


@pytest.mark.parametrize(
    ("ending", "status"),
    [("returns", 0), ("exits", 3), ("quits", 1), ("worker_exits", 3), ("fails_otherwise", 1)],
)
def test_a_caught_oom_prints_nothing(tmp_path, ending, status):
    job = die(tmp_path, ONE_PYTHON, DYING, ending, status=status, fresh=True)
    assert job.result.stdout == "caught\n" and "Out of memory" not in job.result.stderr


def test_quiet_turns_it_off(tmp_path):
    job = die(tmp_path, ONE_PYTHON, DYING, "dies", MEMTRACE_QUIET=1)
    assert "OutOfMemoryError" in job.result.stderr and "Out of memory" not in job.result.stderr


@pytest.mark.parametrize("failing", ["0,1", pytest.param("1", marks=pytest.mark.thorough)])
def test_torchrun_answers_last_for_all_its_ranks(tmp_path, failing):
    job = die(tmp_path, *torchrun(ONE_PYTHON, 2, DYING, "dies"), FAILING=failing)
    answer = answer_in(job.result.stderr)
    assert_is_whole(answer, job.run)
    assert answer.startswith(tuple(f"memtrace: Rank {rank}" for rank in failing.split(",")))


def test_ranks_with_no_launcher_answer_once_and_each_job_of_a_sweep_does(tmp_path, allocate):
    too_much = f"{allocate} 1024 wait {1 << 40} exit=1"
    all_have_begun = "until [ $(ls run/*.mtrace | wc -l) = 3 ]; do sleep 0.1; done 2>/dev/null"
    ranks = f"for rank in 0 1 2; do {all_have_begun} | WORLD_SIZE=3 RANK=$rank {too_much} & done; wait"
    assert die(tmp_path / "ranks", "bash", "-c", ranks, status=0).result.stderr.count("Out of memory") == 1
    sweep = die(tmp_path / "sweep", "bash", "-c", f"{too_much}; {too_much}; true", status=0)
    assert sweep.result.stderr.count("Out of memory") == 2


def test_a_forward_pass_that_the_oom_cut_short_is_not_taken_for_an_evaluation(tmp_path):
    job = die(tmp_path, ONE_PYTHON, DYING, "long_batch")
    assert "never comes" not in " ".join(answer_in(job.result.stderr).split())
    assert not job.findings("unused_graph")
