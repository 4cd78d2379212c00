"""Seeded mixes of threads, forks, workers, compilation, attaches and OOMs end as they do without memtrace."""

import re
import shutil

import pytest
from harness import MEMTRACE, PROGRAMS, execute, on_vgpu

# How each is started. All of them attach: to a recording, to a dormant job, and to one without memtrace.
ROUTES = {
    "recorded": [MEMTRACE, "run", "--force", "--"],
    "capped": [MEMTRACE, "run", "--force", "--max-size", "1MiB", "--"],
    "woken": [MEMTRACE, "run", "--dormant", "--"],
    "injected": [],
}


def outcomes(python, folder, tracer, attacher, seeds):
    folder.mkdir()
    command = [*tracer, python, PROGRAMS / "stress.py", folder, attacher, *seeds]
    execute(*on_vgpu("h100", "--gpus", 2), *command, cwd=folder)

    def read(seed, suffix):
        return (folder / f"{seed}.{suffix}").read_text()

    def without_answer(seed):
        """Only a job that died of an error may end with the answer under an OOM."""
        text = read(seed, "err")
        return text.partition("\nmemtrace: Out of memory")[0] if read(seed, "status") == "1" else text

    # An OOM's message depends on how threads took turns, and Triton lists its leaks by address.
    return {
        seed: (
            read(seed, "status"),
            read(seed, "out"),
            re.sub(r"(?m)^(memtrace:| - leaked) .*\n|(?<=CUDA out of memory).*", "", without_answer(seed)),
        )
        for seed in seeds
    }


def check(python, folder, route, seeds):
    plain = outcomes(python, folder / "plain", [], "-", seeds)
    assert {status for status, _, _ in plain.values()} <= {"0", "1", "3", "4", "-15"}
    assert outcomes(python, folder / "traced", ROUTES[route], MEMTRACE, seeds) == plain
    assert list(
        (folder / "traced").glob(
            "*.run/*.mtrace" if route in ("recorded", "capped") else "*.attached/*.mtrace"
        )
    )
    shutil.rmtree(folder / "traced")


@pytest.mark.usual_release(13)
@pytest.mark.parametrize(("route", "seeds"), [("capped", range(6)), ("injected", range(6, 10))])
def test_a_few_mixes(python, route, seeds, tmp_path):
    check(python, tmp_path, route, seeds)


@pytest.mark.thorough
@pytest.mark.parametrize("batch", range(10))
def test_500_mixes(python, release, batch, tmp_path):
    """25 at a time, on each of the two builds."""
    first = 1000 * release + 25 * batch
    check(python, tmp_path, list(ROUTES)[batch % len(ROUTES)], range(first, first + 25))
