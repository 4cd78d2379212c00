"""What an attach records, against PyTorch's counters for the same stretch of the job."""

import contextlib
import json
import pickle

import pytest
from harness import (
    MEMTRACE,
    MIB,
    NEWEST_PYTHON,
    ONE_PYTHON,
    PROGRAMS,
    assert_adds_up,
    assert_totals_equal,
    line_of,
    memtrace,
    on_any_gpu,
    report,
    report_text,
)
from jobs import ROUTES, Attach, finish, running, started, tell

STEPPER = PROGRAMS / "stepper.py"
HELD = ("weights_trainable", "weights_frozen", "optimizer_state")


@contextlib.contextmanager
def stepper(prefix, python, folder, *arguments, **variables):
    with started(*on_any_gpu(), *prefix, python, STEPPER, *arguments, cwd=folder, **variables) as job:
        tell(job, "")
        yield job


def gpu_of(run, *options):
    (only,) = report(run, *options)["gpus"]
    return only


@pytest.fixture(
    scope="module", params=[("woken", ONE_PYTHON), ("injected", NEWEST_PYTHON)], ids=["woken", "injected"]
)
def job(request, tmp_path_factory):
    """Attached to again by each test, with three micro-batches a step."""
    route, python = request.param
    with stepper(ROUTES[route], python, tmp_path_factory.mktemp("job"), 3) as process:
        yield process
        assert finish(process) == ""


def test_whole_steps(job, tmp_path):
    with Attach(job, tmp_path / "run", "--steps", 2) as attach:
        truth = tell(job, "step step")
    gpu = gpu_of(attach.run)
    assert_totals_equal(gpu, truth)
    assert (gpu["steps"], gpu["step_source"], gpu["attached"], gpu["ended"]) == (
        2,
        "optimizer",
        True,
        "running",
    )
    assert (gpu["unseen"], attach.said, attach.err) == ([], "", "")
    moment = gpu["moment"]
    assert [moment["roles"][role] for role in HELD] == pytest.approx([truth[role] for role in HELD], rel=0.01)
    assert moment["roles"]["activations"] > 0.2 * moment["allocated"]
    assert any(
        row["site"]["file"].endswith("transformer.py") for row in moment["sites"] if row["site"]["file"]
    )
    assert "blocks.1.up" in [row["name"] for row in moment["modules"]]
    assert_adds_up(gpu_of(attach.run, "--at", "end")["moment"], truth["nvidia_smi"])
    assert attach.out == memtrace("report", attach.run, cwd=tmp_path).stdout


def test_steps_past_those_asked_for_are_left_out(job, tmp_path):
    one = tell(job, "step")
    with Attach(job, tmp_path / "run", "--steps", 1, "--json") as attach:
        tell(job, "step step step")
    (gpu,) = json.loads(attach.out)["gpus"]
    assert gpu["steps"] == 1
    assert_totals_equal(gpu, one)


def test_an_idle_job_shows_what_it_holds(job, tmp_path):
    truth = tell(job, "")
    with Attach(job, tmp_path / "run", "--duration", 0.05) as attach:
        pass
    gpu = gpu_of(attach.run, "--segments")
    moment = gpu["moment"]
    assert_totals_equal(gpu, truth)
    assert_adds_up(moment, truth["nvidia_smi"])
    assert moment["before_attach"] == truth["allocated"]
    assert sum(segment["bytes"] for segment in moment["segments"]) == truth["reserved"]
    assert [moment["roles"][role] for role in HELD] == pytest.approx([truth[role] for role in HELD], rel=0.01)
    assert moment["roles"]["other"] >= 64 * MIB, "nothing labels the tensor that is merely kept"
    assert "(before the attach)" in attach.out
    assert "are older, and have roles but no lines" in report_text(attach.run)


@pytest.mark.parametrize(
    ("before", "rest"),
    [("forward", "backward update"), ("forward backward", "update")],
    ids=["before backward", "before the update"],
)
def test_the_step_under_way_is_not_counted(job, before, rest, tmp_path):
    tell(job, before)
    with Attach(job, tmp_path / "run", "--steps", 1) as attach:
        truth = tell(job, f"{rest} step")
    gpu = gpu_of(attach.run)
    assert_totals_equal(gpu, truth)
    assert (gpu["steps"], gpu["moment"]["step"]) == (1, 1)
    assert gpu_of(attach.run, "--at", "0:optimizer")["moment"]["roles"]["gradients"] == pytest.approx(
        truth["weights_trainable"], rel=0.01
    )


def test_an_oom_while_attached(job, tmp_path):
    with Attach(job, tmp_path / "run") as attach:
        tell(job, "overflow")
    (oom,) = gpu_of(attach.run)["ooms"]
    assert (oom["request"], oom["site"]["line"]) == (1 << 40, line_of(STEPPER, "# too much"))
    assert attach.out.startswith("Out of memory")


def test_the_page_and_the_exports(job, open_page, tmp_path):
    with Attach(job, tmp_path / "run", "--steps", 1) as attach:
        truth = tell(job, "step")
    assert "Recorded from an attach" in open_page("report", attach.run).tab.inner_text("body")
    folded = memtrace("export", attach.run, "--format", "folded", "-o", "-").stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in folded) == truth["max_allocated"]
    assert any("(before the attach)" in line for line in folded)
    memtrace("export", attach.run, "--format", "snapshot", "-o", tmp_path / "snapshot")
    segments = pickle.loads((tmp_path / "snapshot").read_bytes())["segments"]
    assert sum(segment["allocated_size"] for segment in segments) in (
        truth["max_allocated"],
        truth["allocated"],
    )


@pytest.mark.parametrize("settings", ["", "expandable_segments:True"], ids=["native", "expandable"])
def test_older_memory_is_followed_when_it_is_freed(settings, tmp_path):
    with stepper([], ONE_PYTHON, tmp_path, PYTORCH_CUDA_ALLOC_CONF=settings) as job:
        with Attach(job, tmp_path / "run") as attach:
            truth = tell(job, "release")
        end = gpu_of(attach.run, "--at", "end", "--segments")["moment"]
        assert (end["allocated"], end["allocated"] + end["overhead"]["cache"]) == (
            truth["allocated"],
            truth["reserved"],
        )
        assert sum(segment["bytes"] for segment in end["segments"]) == truth["reserved"]
        assert_adds_up(end, truth["nvidia_smi"])
        assert end["overhead"]["unexplained"] == 0


def test_an_allocator_with_no_list_of_blocks_is_owned_up_to(tmp_path):
    with stepper(
        ROUTES["woken"], ONE_PYTHON, tmp_path, PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync"
    ) as job:
        with Attach(job, tmp_path / "run", "--steps", 1) as attach:
            truth = tell(job, "step")
        gpu = gpu_of(attach.run, "--at", "end")
        assert [spot["cause"] for spot in gpu["unseen"]] == ["older_tensors"]
        assert_adds_up(gpu["moment"], truth["nvidia_smi"])


def test_a_process_that_is_recording_already(tmp_path):
    with stepper([MEMTRACE, "run", "-o", "whole", "--"], ONE_PYTHON, tmp_path) as job:
        with Attach(job, tmp_path / "copy", "--steps", 2) as attach:
            tell(job, "step step")
        gpu = gpu_of(attach.run)
        assert (gpu["steps"], gpu["attached"], gpu["moment"]["before_attach"]) == (3, False, 0)
        tell(job, "step")
        assert gpu_of(tmp_path / "whole")["steps"] == 4


def test_a_plain_cuda_program(route, vigilant, tmp_path):
    with running(route, vigilant, "spin", cwd=tmp_path) as job:
        with Attach(job, tmp_path / "run", "--duration", 0.3) as attach:
            pass
        assert finish(job) == "undisturbed\n"
    gpu = gpu_of(attach.run)
    assert gpu["max_allocated"] == 3 * MIB
    assert gpu["moment"]["sites"][0]["site"]["file"].endswith("vigilant.c")
    assert "all that is older counts as context" in report_text(attach.run)


def test_the_job_may_end_first(route, vigilant, tmp_path):
    with (
        running(route, vigilant, "wait", cwd=tmp_path) as job,
        Attach(job, tmp_path / "run", "--steps", 5) as attach,
    ):
        assert finish(job) == "undisturbed\n"
    assert "has ended" in attach.err
    assert (gpu_of(attach.run)["ended"], gpu_of(attach.run)["allocations"]) == ("exit", 1)
