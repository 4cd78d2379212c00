"""Runs the built memtrace as a user would."""

import fcntl
import functools
import hashlib
import json
import lzma
import os
import pickle
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from forking import run_in_fork

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "tests/programs"
EXAMPLES = ROOT / "examples"
FIXTURES = ROOT / "tests/fixtures"
MEMTRACE = ROOT / "build/bin/memtrace"
LIBRARY = ROOT / "build/lib/libmemtrace.so"
CACHE = Path(os.environ.get("MEMTRACE_CACHE") or Path.home() / ".cache/memtrace")
MIB = 1 << 20

# Takes the place of both of the usual environments, as matrix.py has it.
GIVEN_PYTHON = os.environ.get("MEMTRACE_TEST_PYTHON")

# For tests of what reads a run, to which the release of PyTorch makes no difference.
ONE_PYTHON = Path(GIVEN_PYTHON or CACHE / "torch-cu12/bin/python")
NEWEST_PYTHON = Path(GIVEN_PYTHON or CACHE / "torch-cu13/bin/python")

# For PYTHONPATH: DeepSpeed and Megatron-Core are laid over either PyTorch.
FRAMEWORKS = os.pathsep.join(map(str, CACHE.glob("frameworks/lib/python3*/site-packages")))

# Those and TRL, timm and Liger, for PyTorch 2.10 alone.
TRAINERS = os.pathsep.join([FRAMEWORKS, *map(str, CACHE.glob("trainers/lib/python3*/site-packages"))])

# The Python API, and Jupyter and pytest to use it from.
API = ROOT / "build/python"
JUPYTER = os.pathsep.join([str(API), *map(str, CACHE.glob("jupyter/lib/python3*/site-packages"))])

# Recordings that ask for no particular virtual card then run on the machine's own.
ON_REAL_GPU = os.environ.get("MEMTRACE_TEST_GPU") == "real"

# Most tests branch on no value, and are quicker without.
ALWAYS_WITH_VALUES = os.environ.get("MEMTRACE_TEST_VALUES") == "1"

# Where jobs on the virtual GPU may really write. conftest.py adds pytest's --basetemp.
WRITABLE = [tempfile.gettempdir()]

# Where record_once() keeps its recordings, for all of pytest's workers. conftest.py sets it.
shared_folder = None

# These are read when a job first needs them, so a fork can set them. Any other takes another fork server.
LATE_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "MEMTRACE_CGROUP",
    "MEMTRACE_OUTPUT",
    "MEMTRACE_VGPU",
    "PYTHONPATH",
    "TORCH_CUBLAS_WORKSPACE_CACHE",
    "TRUTH",
)

# For `imports`: they take longer than PyTorch itself.
HUGGING_FACE = ("transformers.trainer", "peft")

# A job inherits none of these, so that a test gives the same result wherever it is started.
SCRUBBED_VARIABLES = (
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "NODE_RANK",
    "SLURM_JOB_ID",
    "SLURM_PROCID",
    "MEMTRACE_OUTPUT",
    "MEMTRACE_RANKS",
    "MEMTRACE_DORMANT",
    "MEMTRACE_MAX_SIZE",
    "CUDA_VISIBLE_DEVICES",
    "MEMTRACE_CUPTI",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTEST_CURRENT_TEST",
    "CI",  # With either of these, pytest and others print differently.
    "BUILD_NUMBER",
)


def environment(**variables):
    inherited = {key: value for key, value in os.environ.items() if key not in SCRUBBED_VARIABLES}
    folders = (PROGRAMS, EXAMPLES, ROOT / "bench", variables.pop("PYTHONPATH", None))
    paths = os.pathsep.join(str(folder) for folder in folders if folder)
    # Transformers would otherwise download kernels.
    ours = {"PYTHONPATH": paths, "USE_HUB_KERNELS": "NO", "LC_ALL": "C.UTF-8"}
    return inherited | ours | {key: str(value) for key, value in variables.items()}


def execute(*command, cwd=None, status=0, stdin="", **variables):
    """Pass status=None to accept any."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment(**variables),
        input=stdin,
        capture_output=True,
        text=True,
        errors="surrogateescape",
        timeout=600,
    )
    assert status is None or result.returncode == status, result.stderr[-4000:]
    return result


def memtrace(*arguments, **options):
    return execute(MEMTRACE, *arguments, **options)


PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def peak_memory(*arguments):
    """Of memtrace, in bytes. Each core has buffers of its own, so it gets one."""
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    return int(execute(*one_core, sys.executable, "-c", PEAK_MEMORY, MEMTRACE, *arguments).stdout)


def on_vgpu(card="a100-80gb", *options, values=ALWAYS_WITH_VALUES):
    """In the sandbox, but with leave to write where tests keep their files, such as the truth."""
    words = [*options, *["--no-values"] * (not values), *(f"--write={folder}" for folder in WRITABLE)]
    return [MEMTRACE, "vgpu", "--gpu", card, *words, "--"]


def on_any_gpu(*card):
    return [] if ON_REAL_GPU else on_vgpu(*card)


def torchrun(python, ranks, *program):
    return [python.with_name("torchrun"), "--standalone", "--nproc-per-node", ranks, *program]


def report(run, *options):
    return json.loads(memtrace("report", run, "--json", *options).stdout)


def diff(first, second, *options):
    return json.loads(memtrace("diff", first, second, "--json", *options).stdout)


def fit(folder, card, *words, status, **variables):
    result = memtrace(
        "fit", "--json", "--gpu", card, *words, cwd=folder, status=status, TMPDIR=folder, **variables
    )
    return json.loads(result.stdout)


def unpack_fixture(name, folder):
    trace = folder / "fixture.mtrace"
    trace.write_bytes(lzma.decompress((FIXTURES / f"{name}.mtrace.xz").read_bytes()))
    return trace


def line_of(path, marker):
    (number,) = [n for n, line in enumerate(Path(path).read_text().splitlines(), 1) if marker in line]
    return number


def read_truths(folder):
    path = folder / "truth"
    lines = path.read_text().splitlines() if path.exists() else []
    return sorted(map(json.loads, lines), key=lambda truth: truth.get("rank", 0))


@dataclass
class Recording:
    run: Path
    result: subprocess.CompletedProcess
    truths: list  # PyTorch's own account, by rank

    @property
    def truth(self):
        (only,) = self.truths
        return only

    def gpu(self, *options):
        (only,) = report(self.run, *options)["gpus"]
        return only

    def report(self, *options):
        return report(self.run, *options)

    def findings(self, *kinds):
        return [finding for finding in self.report()["findings"] if not kinds or finding["kind"] in kinds]

    def at(self, moment, *options):
        return self.gpu("--at", moment, *options)["moment"]

    def text(self, *options):
        return report_text(self.run, *options)

    @property
    def warnings(self):
        usual = ("memtrace: recording to", "memtrace: peak", "memtrace: Out of memory", "memtrace vgpu:")
        return [
            line
            for line in self.result.stderr.splitlines()
            if line.startswith("memtrace") and not line.startswith(usual)
        ]

    def phases(self, step):
        """Those that a step has, as the error for one that it cannot have lists them."""
        message = memtrace("report", self.run, "--at", f"{step}:setup", status=2).stderr
        listed = re.search(r"Choose one of: (.*)\.", message)
        return listed[1].split(", ") if listed else []


@functools.cache
def card_variables(*launcher):
    lines = execute(*launcher, "env").stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if line.startswith("MEMTRACE_VGPU"))


def fork_job(folder, launcher, tracer, python, *arguments, ranks=0, imports=(), **variables):
    early = {
        name: value
        for name, value in variables.items()
        if value != "" and not name.startswith(LATE_VARIABLES)
    }
    early.setdefault("LD_PRELOAD", ROOT / "build/tests/libno_destructors.so")
    late = card_variables(*launcher) | variables
    # One sandbox serves for every card, except where PyTorch may look at it when imported, as 2.3 does.
    is_shared = launcher and not GIVEN_PYTHON
    sandbox = on_vgpu(values="--no-values" not in launcher) if is_shared else launcher
    server = [*sandbox, *tracer, python, PROGRAMS / "fork_server.py", *imports]
    return run_in_fork(server, environment(**early), folder, arguments=arguments, variables=late, ranks=ranks)


def run_job(folder, *command, vgpu=None, is_recorded=False, fresh=False, status=0, **options):
    """Runs a command in that folder, on a GPU unless vgpu=[].

    A script or -c of one of the PyTorch environments runs in a fork of a process that has imported PyTorch
    and any modules in `imports`. `ranks` makes that many forks, with torchrun's variables. A fork's stacks
    begin in fork_server.py, and its parent counts as part of the job. So tests of a process's start, its
    launcher, its outermost frame or its own memory pass fresh=True.
    """
    folder.mkdir(exist_ok=True)
    run, launcher = folder / "run", on_any_gpu() if vgpu is None else vgpu
    options["TRUTH"] = folder / "truth"
    if fresh or command[0] not in (ONE_PYTHON, NEWEST_PYTHON):
        tracer = [MEMTRACE, "run", "-o", run, "--"] * is_recorded
        result = execute(*launcher, *tracer, *command, cwd=folder, status=None, **options)
    else:
        tracer = [MEMTRACE, "run", "--"] * is_recorded
        result = fork_job(folder, launcher, tracer, *command, MEMTRACE_OUTPUT=run, **options)
    assert status is None or result.returncode == status, result.stderr[-4000:]
    return Recording(run, result, read_truths(folder))


record = functools.partial(run_job, is_recorded=True)


def record_once(*command, **options):
    """Tests that ask for the same job share one recording, which they must not change."""
    options.setdefault("vgpu", on_any_gpu())
    name = hashlib.sha256(repr((command, sorted(options.items()))).encode()).hexdigest()[:12]
    with open(shared_folder / f"{name}.pickle", "a+b") as saved:
        fcntl.flock(saved, fcntl.LOCK_EX)
        saved.seek(0)
        if content := saved.read():
            return pickle.loads(content)
        recording = record(Path(tempfile.mkdtemp(prefix=name, dir=shared_folder)), *command, **options)
        pickle.dump(recording, saved)
        return recording


def record_lora(python, mode, **options):
    """In a process of its own, since tests read its whole stacks, and what it says as it exits."""
    words = (EXAMPLES / "lora.py", mode, "--counters", "truth")
    return record_once(python, *words, fresh=True, COLLECT_AT_EXIT=1, **options)


def record_rank(run, rank, *command, vgpu=None, status=0, **variables):
    """As a launcher would start one rank of a job, with the library preloaded."""
    own = {"LD_PRELOAD": LIBRARY, "MEMTRACE_OUTPUT": run, "RANK": rank}
    return execute(*(vgpu or on_vgpu()), *command, status=status, **own, **variables)


def assert_totals_equal(gpu, truth):
    for counter in ("allocations", "max_allocated", "max_reserved"):
        assert gpu[counter] == truth[counter], counter
    assert gpu["lost_events"] == 0
    moment = gpu["moment"]
    assert moment["allocated"] == truth["max_allocated"] == sum(moment["roles"].values())
    for rows in ("sites", "tensors"):
        assert sum(row["bytes"] for row in moment[rows]) == moment["allocated"], rows


def assert_adds_up(moment, nvidia_smi):
    assert moment["allocated"] + sum(moment["overhead"].values()) == moment["process"] == nvidia_smi


def assert_explained(moment):
    """A real card also loads kernels, which raise no event."""
    assert 0 <= moment["overhead"]["unexplained"] <= (256 * MIB if ON_REAL_GPU else 0)


def site_packages(python):
    (folder,) = python.parents[1].glob("lib/python3*/site-packages")
    return folder


def wheels_of(release):
    name = "nvidia" if release == 11 else f"torch-cu{release}"
    return site_packages(CACHE / name / "bin/python") / "nvidia"


def nvidia_library(release, name):
    """The real one, such as "cudart" or "cupti", from that release's wheel."""
    (path,) = wheels_of(release).glob(f"*/lib/lib{name}.so.{release}*")
    return path


def compile_cuda_program(source, output, release, *flags, libraries=("cudart",)):
    """Against the headers and the real libraries of that release's wheels."""
    parts = ["cu13"] if release == 13 else ["cuda_runtime", "cuda_cupti", "cuda_nvcc"]
    # The runtime's wheel lacks crt/, so that comes from the headers of the build.
    built_with = re.search(r"CUDA_INCLUDE:\w+=(.*)", (ROOT / "build/CMakeCache.txt").read_text())[1]
    folders = [
        *(wheels_of(release) / part / "include" for part in parts),
        built_with,
        wheels_of(11) / "cu13/include",
    ]
    headers = [word for folder in folders for word in ("-isystem", folder)]
    paths = [nvidia_library(release, name) for name in libraries]
    linked = [*paths, *(f"-Wl,-rpath,{path.parent}" for path in paths), "-pthread", "-ldl"]
    compiler = "g++" if source.suffix == ".cpp" else "gcc"
    execute(
        compiler, "-g", "-O2", "-D_GNU_SOURCE", "-I", ROOT, *flags, *headers, source, "-o", output, *linked
    )
    return output


def set_up_aarch64(step):
    """Builds in build/aarch64, and runs a further function of scripts/aarch64.sh."""
    scripts = "source scripts/setup.sh; source scripts/aarch64.sh"
    lock = ROOT / "build/aarch64.lock"  # Two of pytest's workers may both need the build.
    execute("flock", lock, "bash", "-c", f"{scripts}; build_for_aarch64 all; {step}", cwd=ROOT)


def without_vgpu_library(name, *instead):
    """Words that run a command with others in the place of one of the virtual GPU's libraries."""
    script = 'LD_PRELOAD=$(printf %s "$LD_PRELOAD" | sed "s|[^:]*/$1|$2|"); shift 2; exec "$@"'
    return ["sh", "-c", script, "sh", name, ":".join(map(str, instead))]


def report_text(run, *options):
    """With its lines joined, since they are wrapped."""
    return " ".join(memtrace("report", run, *options).stdout.split())
