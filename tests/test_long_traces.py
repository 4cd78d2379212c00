"""Reading a trace takes no more memory when the job has run for longer."""

from harness import MIB, ONE_PYTHON, PROGRAMS, ROOT, execute, peak_memory, record


def test_a_report_on_four_times_the_steps_takes_the_same_memory(tmp_path):
    (trace,) = record(tmp_path, ONE_PYTHON, PROGRAMS / "long_run.py", 300, 7, "steady").run.iterdir()
    memory = []
    for events in (10_000_000, 40_000_000):
        execute(ROOT / "build/bench/repeat_step", trace, tmp_path / f"{events}.mtrace", events)
        memory.append(peak_memory("report", tmp_path / f"{events}.mtrace"))
    assert memory[1] < memory[0] + 4 * MIB
