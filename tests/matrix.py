"""Runs the tests that depend on PyTorch over its releases on PyPI, and prints the table of what works.

Each environment is made, tested and removed before the next, since one takes 6 GB.
"""

import argparse
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pythons
from harness import CACHE, ROOT

# Every release of each, paired so that the oldest and the newest of both meet.
PAIRS = """
    2.1:3.9 2.2:3.10 2.3:3.11 2.4:3.12 2.5:3.9 2.6:3.13 2.7:3.12 2.8:3.9
    2.9:3.14 2.10:3.10 2.11:3.13 2.12:3.11 2.13:3.12 2.14:3.13 2.15:3.12 2.16:3.14
"""

COLUMNS = {
    "Totals, phases, roles": [
        "test_phases.py",
        "test_ranges.py::test_ranges_in_pytorch_stand_beside_the_phases",
    ],
    "Stacks": ["test_prediction.py::test_no_recognised_stack_or_predicted_site_is_wrong[cuda12-plain]"],
    "Job unharmed": [
        "test_holders.py::test_an_awkward_graph_is_followed_to_its_end",
        "test_holders.py::test_a_search_changes_no_lifetime_and_unpacks_nothing",
        "test_harmless.py::test_a_sensitive_job_notices_nothing",
        "test_labelling.py::test_none_of_the_jobs_code_runs",
        "test_labelling.py::test_what_a_walk_calls_keeps_the_gil",
        "test_threads.py::test_threads[cuda12]",
    ],
    "Allocator modes": [
        "test_allocator_modes.py::test_graph_pools",
        "test_allocator_modes.py::test_async_backend_and_no_caching",
    ],
    "OOMs": [
        "test_oom.py::test_a_flat_buffer_is_decoded[cuda12-native]",
        "test_oom.py::test_a_library_starved_by_the_cache",
    ],
    "NCCL on one rank": ["test_account.py::test_nccls_buffers_have_a_line_a_phase_and_a_name"],
    "Host": ["test_host_kills.py::test_a_kill_at_start_up_is_explained_from_the_trace_alone"],
    "`attach`": ["test_attach.py::test_whole_steps"],
    "`fit`": [
        "test_fit.py::test_an_endless_job_is_stopped_and_one_with_no_update_says_so",
        "test_workloads.py::test_small_tensors_are_what_the_cpu_makes_them",
    ],
}
FOLDER = CACHE / "matrix"


def install(torch, python, folder):
    """Returns the environment's interpreter, or None."""
    if not (base := pythons.find(python)):
        return None
    # Releases before 2.3 were built against NumPy 1.
    numpy = "numpy<2" if tuple(map(int, torch.split("."))) < (2, 3) else "numpy"
    pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-compile"]
    for command in [base, "-m", "venv", folder], [*pip, f"torch=={torch}.*", numpy]:
        if subprocess.run(command, stdout=sys.stderr).returncode != 0:
            return None
    return folder / "bin/python"


def verdict(cases, wanted):
    names = [(f"{case.get('classname').split('.')[-1]}.py::{case.get('name')}", case) for case in cases]
    own = [case for name, case in names if name.startswith(tuple(wanted))]
    failed = sum(case.find("failure") is not None or case.find("error") is not None for case in own)
    return f"**{failed} of {len(own)} fail**" if failed or not own else "yes"


def try_pair(torch, python, keeps, workers):
    folder = FOLDER / f"torch{torch}-python{python}"
    try:
        if not (interpreter := install(torch, python, folder)):
            return [torch, "", python, "**not installed**"]
        question = "import torch; print(torch.__version__.split('+')[0], torch.version.cuda)"
        versions = subprocess.check_output([interpreter, "-c", question], text=True).split()
        results, log = folder / "results.xml", FOLDER / f"{folder.name}.log"
        tests = [f"tests/{test}" for column in COLUMNS.values() for test in column]
        options = [f"--numprocesses={workers}", "--dist=loadfile", f"--junitxml={results}", "--durations=10"]
        with log.open("w") as out:
            variables = os.environ | {"MEMTRACE_TEST_PYTHON": str(interpreter)}
            subprocess.run(
                [sys.executable, "-m", "pytest", *options, *tests], cwd=ROOT, env=variables, stdout=out
            )
        cases = list(ElementTree.parse(results).iter("testcase"))
        return [*versions, python, *(verdict(cases, wanted) for wanted in COLUMNS.values())]
    finally:
        if not keeps:
            shutil.rmtree(folder, ignore_errors=True)


def pair(text):
    torch, python = text.split(":")
    return torch, python


def main():
    parser = argparse.ArgumentParser(prog="scripts/matrix", description=__doc__)
    parser.add_argument("pairs", nargs="*", type=pair, metavar="TORCH:PYTHON", help="such as 2.4:3.12")
    parser.add_argument("--keep", action="store_true", help="leave the environments in place")
    parser.add_argument("--workers", type=int, default=2, help="how many tests run at once")
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(f"pytest's output goes to {FOLDER}", file=sys.stderr)
    headings = ["PyTorch", "CUDA", "CPython", *COLUMNS]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)
    has_failed = False
    for torch, python in arguments.pairs or map(pair, PAIRS.split()):
        row = " | ".join(try_pair(torch, python, arguments.keep, arguments.workers))
        print(f"| {row} |", flush=True)
        has_failed |= "**" in row
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
