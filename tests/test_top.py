"""The live view, as one frame and in tmux, against the counters of jobs that train when told."""

import contextlib
import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from harness import (
    LIBRARY,
    MEMTRACE,
    MIB,
    ONE_PYTHON,
    PROGRAMS,
    execute,
    line_of,
    memtrace,
    on_vgpu,
    record,
    record_once,
    torchrun,
)
from jobs import children_of, started, tell
from tmux import Window, open_window

SCRIPT = PROGRAMS / "watched.py"
HOSTILE = "\x1b]0;owned\x07\x1b[2J\u6a21.py"

# In these, top sees no process but the test's own.
OWN_PROCESSES = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]


def words(size: int) -> str:
    return f"{size / (1 << 30):.2f} GiB" if size >= 1 << 30 else f"{size / MIB:.1f} MiB"


def frame_of(run: Path) -> str:
    return " ".join(memtrace("top", run, "--once").stdout.split())


def rank_of(run: Path, rank: int = 0, **variables: object) -> contextlib.AbstractContextManager[Any]:
    command = [*on_vgpu("a100-80gb"), ONE_PYTHON, SCRIPT, "cuda"]
    return started(*command, cwd=run.parent, LD_PRELOAD=LIBRARY, MEMTRACE_OUTPUT=run, RANK=rank, **variables)


@pytest.fixture
def window(tmp_path: Path) -> Iterator[Window]:
    with open_window(tmp_path) as opened:
        yield opened


@pytest.fixture(scope="module")
def ended() -> Path:
    """A job whose largest tensor comes from a file with escape sequences in its name."""
    code = f"""
import torch
exec(compile("big = torch.empty(1 << 30, dtype=torch.uint8, device='cuda')", {HOSTILE!r}, "exec"))
model = torch.nn.Linear(4096, 4096, device="cuda")
for rows in range(1, 6):
    model(torch.empty(rows << 10, 4096, device="cuda")).sum().backward()
"""
    return Path(record_once(ONE_PYTHON, "-c", code).run)


def test_it_follows_a_job_from_an_empty_folder_to_its_end(window: Window, tmp_path: Path) -> None:
    (run := tmp_path / "run").mkdir()
    window.run(MEMTRACE, "top", "run")
    window.wait_for("Waiting")
    with rank_of(run, 0, WORLD_SIZE=2) as first, rank_of(run, 1, WORLD_SIZE=2) as second:
        tell(first, "train(2)")
        counters = tell(first, "train(18)")
        peak, weights = words(counters["max_allocated"]), counters["weights"]
        steady = window.wait_for("running", f"0 0 20 {words(counters['allocated'])}", f"{peak} in tensors")
        assert "!" not in steady
        window.wait_for(
            f"trainable weights {words(weights)}", f"optimizer state {words(2 * weights)}", "Host RAM"
        )

        counters = tell(second, "train(14, leak=256)")
        window.wait_for("2 ranks", "rank 1, GPU 0: memory grows by 256.0 MiB a step", "Rank 1", "history[*]")
        window.wait_for(f"{SCRIPT.name}:{line_of(SCRIPT, '# the leak')} other memory")
        promised = re.search(r"full in about (\d+) steps", frame_of(run))
        assert promised and int(promised[1]) == pytest.approx(
            ((80 << 30) - counters["max_allocated"]) / (256 * MIB), rel=0.03
        )

        window.press("Up")
        window.wait_for("> 0 0 20", "Peaks of steps 1 to 20")
        tell(first, "overflow(); train(1)")
        window.wait_for("rank 0, GPU 0 ran out of memory", f":{line_of(SCRIPT, '# too much')}, and went on")
        second.kill()
        window.wait_for("running", "rank 1 ended without warning", "after 14 steps")
        first.communicate()
        assert "rank 0 ended" not in window.wait_for("run: ended")
    window.press("q")
    window.wait_for("status 0")


@pytest.mark.thorough
def test_it_follows_a_trace_that_is_abridged(window: Window, tmp_path: Path) -> None:
    with rank_of(tmp_path / "run", MEMTRACE_MAX_SIZE="1MiB") as job:
        tell(job, "train(2)")
        window.run(MEMTRACE, "top", "run")
        window.wait_for("running")
        tell(job, "train(3000, leak=1)")
        peak = words(tell(job, "train(1, leak=1)")["max_allocated"])
        window.wait_for("0 0 3003", f"{peak} in tensors", "grows by 1.0 MiB a step")
    assert "abridged" in memtrace("export", tmp_path / "run", "--format", "csv", "-o", "-").stderr


@pytest.mark.thorough
def test_it_shows_torchruns_last_attempt_and_the_rank_that_failed(tmp_path: Path) -> None:
    (tmp_path / "job.py").write_text("""
import os, time, torch
for batch in torch.utils.data.DataLoader(torch.zeros(8, 1 << 20), num_workers=1):
    kept = batch.cuda()
open(ready := f"{os.environ['TORCHELASTIC_RESTART_COUNT']}-{os.environ['RANK']}", "w").close()
while ready.endswith("0") or not os.path.exists(ready[:-1] + "0"):
    time.sleep(0.1)
raise SystemExit(3)
""")
    job = record(tmp_path, *torchrun(ONE_PYTHON, 2, "--max-restarts", 1, "job.py"), status=1)
    frame = frame_of(job.run)
    for phrase in ("ended, 2 ranks", "rank 1 exited with status 3", "rank 0 was stopped", "attempt 2"):
        assert phrase in frame
    assert len(re.findall(r"\[ *\+? *\]", frame)) == 2


def test_uneven_batches_raise_no_alarm_and_a_leak_in_ram_does(tmp_path: Path) -> None:
    with rank_of(run := tmp_path / "run") as job:
        for step in range(40):
            tell(job, f"train(1, rows={1024 + step * 7919 % 4099})")
            assert "!" not in frame_of(run)
        tell(job, "train(24, host_leak=16)")
        assert re.search(r"host RAM grows by [\d.]+ MiB a step: full in about \d+ steps", frame_of(run))


@pytest.mark.parametrize(("kept", "grows"), [("outputs.append(y)", True), ("", False)])
def test_in_inference_kept_outputs_are_growth_and_a_kv_cache_is_not(kept: str, grows: bool) -> None:
    code = f"""
import torch
class Layer(torch.nn.Module):
    def forward(self, x):
        self.cache = torch.cat([self.cache, x], 1) if hasattr(self, "cache") else x + 1
        return x.repeat(1, 64, 1)[:, :1]
model, outputs = torch.nn.Sequential(Layer(), Layer()), []
for _ in range(40):
    with torch.no_grad():
        y = model(torch.empty(64, 1, 1024, device="cuda"))
    {kept}
"""
    assert ("memory grew" in frame_of(record_once(ONE_PYTHON, "-c", code).run)) == grows


@pytest.mark.parametrize(
    ("kept", "grows"), [("", False), ("kept.append(torch.empty(1 << 24, device='cuda'))", True)]
)
def test_an_optimizers_history_is_no_leak_and_hides_none(kept: str, grows: bool) -> None:
    code = f"""
import torch
model, kept = torch.nn.Linear(1024, 1024, device="cuda"), []
class Remembering(torch.optim.SGD):
    def step(self):
        self.state[model.weight].setdefault("history", []).append(model.weight.grad.clone())
optimizer = Remembering(model.parameters())
for _ in range(12):
    model(torch.empty(64, 1024, device="cuda")).sum().backward()
    optimizer.step()
    {kept}
"""
    assert ("memory grew" in frame_of(record_once(ONE_PYTHON, "-c", code).run)) == grows


def test_models_that_pile_up_with_their_optimizers_are_a_leak() -> None:
    code = """
import torch
optimizers = []
for _ in range(5):
    model = torch.nn.Linear(2048, 2048, device="cuda")
    optimizers.append(torch.optim.AdamW(model.parameters()))
    for _ in range(3):
        model(torch.empty(64, 2048, device="cuda")).sum().backward()
        optimizers[-1].step()
        optimizers[-1].zero_grad()
"""
    assert "memory grew" in frame_of(record_once(ONE_PYTHON, "-c", code).run)


def test_a_few_results_of_inference_raise_no_alarm() -> None:
    code = """
import torch
model = torch.nn.Linear(8192, 8192, device="cuda").requires_grad_(False)
results = torch.cat([model(torch.empty(16, 8192, device="cuda")) for _ in range(24)])
"""
    assert "!" not in frame_of(record_once(ONE_PYTHON, "-c", code).run)


def test_a_fatal_oom_is_the_moment_shown(tmp_path: Path) -> None:
    code = "import torch; kept = [torch.empty(1 << 28, device='cuda') for _ in range(99)]"
    job = record(tmp_path, ONE_PYTHON, "-c", code, vgpu=on_vgpu("t4"), status=1)
    frame = frame_of(job.run)
    assert "ran out of memory in setup, asking for 1.00 GiB at <string>:1." in frame
    assert "exited with status 1" in frame and "14.00 GiB in tensors" in frame


def test_a_job_with_no_gpu_shows_its_cpu_tensors(tmp_path: Path) -> None:
    job = record(tmp_path, ONE_PYTHON, PROGRAMS / "step_counters.py", 3, "cpu", vgpu=[])
    assert "0 cpu 3" in frame_of(job.run) and "optimizer state 16.0" in frame_of(job.run)


def test_a_pipe_gets_one_frame_of_plain_text(ended: Path) -> None:
    text = memtrace("top", ended).stdout
    assert text == memtrace("top", ended, "--once").stdout
    assert r"\x1b]0;owned\x07\x1b[2J" in text and not re.search(r"[\x00-\x09\x0b-\x1f]", text)


def test_it_fits_any_window(window: Window, ended: Path) -> None:
    window.run(MEMTRACE, "top", ended)
    window.wait_for(r"\x1b]0;owned", "Largest holders")
    assert "owned" not in window.fact("pane_title") and "38;5;" in window.text("-e")
    for columns, rows in [(60, 12), (1, 1), (20, 3), (200, 60), (80, 24)]:
        window.resize(columns, rows)
        if columns >= 60:
            while not any(len(line) == columns and line[-1] == "]" for line in window.text().splitlines()):
                window.wait_for("STEP PEAK")
            assert window.wait_for("q: quit").splitlines()[rows - 1] == "q: quit"
    window.wait_for("Largest sites", "Largest holders")


@pytest.mark.parametrize("settings", [["NO_COLOR=1", "LC_ALL=C"], ["TERM=vt100", "LC_ALL=C"]])
def test_it_needs_no_colour_and_no_unicode(window: Window, ended: Path, settings: list[str]) -> None:
    window.run("env", *settings, MEMTRACE, "top", ended)
    assert window.wait_for("T trainable weights", "[2J?.py").isascii()
    assert not re.search(r"\x1b\[(3[0-8]|9\d)", window.text("-e"))


def test_a_terminal_that_the_host_does_not_know_is_drawn_on(window: Window, ended: Path) -> None:
    window.run("env", "TERM=newfangled", MEMTRACE, "top", ended)
    window.wait_for("q: quit")


@pytest.mark.parametrize(("ending", "status"), [("q", 0), ("C-c", 0), ("SIGTERM", 143)])
def test_the_terminal_is_left_as_it_was(window: Window, ended: Path, ending: str, status: int) -> None:
    modes = ["stty", "-g", "-F", window.fact("pane_tty")]
    before = execute(*modes).stdout
    window.run(MEMTRACE, "top", ended)
    window.wait_for("q: quit")
    if ending == "SIGTERM":
        os.kill(children_of(int(window.fact("pane_pid")))[0], signal.SIGTERM)
    else:
        window.press(ending)
    if ending == "C-c":  # The shell gets it too, and drops the rest of its line.
        window.tmux("send-keys", "-l", "echo status $?\n")
    window.wait_for(f"status {status}")
    assert (window.fact("alternate_on"), window.fact("cursor_flag")) == ("0", "1")
    assert execute(*modes).stdout == before


def test_with_no_run_it_finds_the_one_job(tmp_path: Path) -> None:
    if execute(*OWN_PROCESSES, "true", status=None).returncode:
        pytest.skip("there are no namespaces here, to hide other jobs")
    code = "import time, torch; x = torch.empty(1 << 20, device='cuda'); print(flush=True); time.sleep(600)"
    script = """
        start() {
            mkfifo "$1.ready"
            $M vgpu --gpu t4 -- $M run -o "$1" -- $PYTHON -c "$CODE" >"$1.ready" &
            read _ <"$1.ready"
        }
        $M top --once; echo "none: $?"
        start first; (cd /; $M top --once); echo "one: $?"
        start second; $M top --once; echo "two: $?"
    """
    result = execute(
        *OWN_PROCESSES, "sh", "-c", script, cwd=tmp_path, M=MEMTRACE, PYTHON=ONE_PYTHON, CODE=code
    )
    assert re.search(r"none: 2.*first: running.*4\.0 MiB.*one: 0.*two: 2", result.stdout, re.DOTALL)
    for phrase in ("no job of yours", "2 jobs are recording", f"{tmp_path}/first", f"{tmp_path}/second"):
        assert phrase in result.stderr


def test_what_is_no_run_is_refused(tmp_path: Path) -> None:
    assert "holds no trace" in memtrace("top", tmp_path, "--once", status=2).stderr
    assert "does not exist" in memtrace("top", tmp_path / "absent", status=2).stderr
    assert "is not a memtrace trace" in memtrace("top", SCRIPT, status=2).stderr
