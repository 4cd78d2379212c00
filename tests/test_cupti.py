"""Sharing CUPTI, doing without it, and NVIDIA's real libraries with no driver."""

import sys

import pytest
from harness import (
    LIBRARY,
    MEMTRACE,
    MIB,
    ON_REAL_GPU,
    PROGRAMS,
    assert_totals_equal,
    compile_cuda_program,
    execute,
    line_of,
    nvidia_library,
    on_vgpu,
    record,
    report,
    report_text,
    wheels_of,
    without_vgpu_library,
)

RELEASES = pytest.mark.parametrize("version", [11, 12, 13], ids=lambda release: f"cuda{release}")

START_INJECTION = """
import ctypes, os
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
print(ctypes.CDLL(os.fsdecode(getenv(b"CUDA_INJECTION64_PATH"))).InitializeInjection())
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libcupti" in line})
"""


NAME_CALLBACKS = """
import ctypes, sys
for number in sys.argv[2:]:
    name = ctypes.c_char_p(b"unknown")
    ctypes.CDLL(sys.argv[1]).cuptiGetCallbackName(1, int(number), ctypes.byref(name))
    print(name.value.decode())
"""


def inject(folder, **variables):
    options = {"cwd": folder, "LD_PRELOAD": LIBRARY, "CUDA_VISIBLE_DEVICES": ""}
    return execute(sys.executable, "-c", START_INJECTION, **options, **variables)


def causes(gpu):
    return [spot["cause"] for spot in gpu["unseen"]]


@RELEASES
def test_our_declarations_and_callback_ids_are_nvidias(version, tmp_path):
    program = compile_cuda_program(PROGRAMS / "abi.c", tmp_path / "abi", version, libraries=[])
    names, ids = zip(*(line.split() for line in execute(program).stdout.splitlines()), strict=True)
    assert len(names) > 30
    cupti = wheels_of(11) / "cu13/lib/libcupti.so.13" if version == 13 else nvidia_library(version, "cupti")
    assert tuple(execute(sys.executable, "-c", NAME_CALLBACKS, cupti, *ids).stdout.split()) == names


@RELEASES
def test_the_real_runtimes_failure_is_recorded_and_returned(version, tmp_path):
    source = PROGRAMS / "allocate.c"
    program = compile_cuda_program(source, tmp_path / "allocate", version)
    plain = execute(program, 1000, 1000, CUDA_VISIBLE_DEVICES="")
    traced = execute(
        MEMTRACE, "run", "-o", tmp_path / "run", "--", program, 1000, 1000, CUDA_VISIBLE_DEVICES=""
    )
    assert traced.stdout == plain.stdout
    error = {"cudaErrorInsufficientDriver": 35, "cudaErrorNoDevice": 100}[plain.stdout.split(",")[0]]
    (gpu,) = report(tmp_path / "run")["gpus"]
    (call,) = gpu["failed_calls"]
    assert (call["call"], call["error"], call["request"], call["count"]) == ("cudaMalloc", error, 1000, 2)
    assert (call["site"]["line"], gpu["allocations"], gpu["ooms"]) == (line_of(source, "the site"), 0, [])
    assert f"cudaMalloc of 1000 B failed with CUDA error {error}" in report_text(tmp_path / "run")


@RELEASES
def test_the_real_cuptis_refusal_costs_one_line(version, tmp_path):
    cupti = nvidia_library(version, "cupti")
    result = inject(tmp_path, MEMTRACE_CUPTI=cupti)
    assert result.stdout == f"1\n{cupti}\n"
    (warning,) = result.stderr.splitlines()
    assert ("needs a newer driver" if version == 13 else "CUPTI refused") in warning


def test_the_library_path_is_searched_before_any_toolkit(tmp_path):
    cupti = nvidia_library(11, "cupti")
    folder = tmp_path / "odd [name]"
    folder.symlink_to(cupti.parent)
    result = inject(tmp_path, LD_LIBRARY_PATH=f":/nowhere:{folder}")
    assert result.stdout == f"1\n{cupti}\n"


def test_the_environments_own_cupti_is_chosen_so_that_pytorch_still_loads(python, release, tmp_path):
    result = execute(
        python,
        "-c",
        START_INJECTION + "import torch",
        cwd=tmp_path,
        LD_PRELOAD=LIBRARY,
        CUDA_VISIBLE_DEVICES="",
    )
    assert result.stdout == f"1\n{nvidia_library(release, 'cupti')}\n"


@pytest.mark.parametrize(
    ("variables", "cause", "words", "warnings"),
    [
        ({"MEMTRACE_CUPTI": "0"}, "cupti_off", "MEMTRACE_CUPTI is 0", 0),
        ({"MEMTRACE_CUPTI": "/no/such/file"}, "cupti_missing", "CUPTI was not found", 1),
        ({"CUDA_INJECTION64_PATH": "/opt/nsight/injection.so"}, "cupti_taken", "such as Nsight", 0),
    ],
    ids=["off", "missing", "nsight"],
)
def test_without_cupti_the_hooks_go_on_and_the_report_says_so(
    allocate, variables, cause, words, warnings, tmp_path
):
    run = record(tmp_path, allocate, 2 * MIB, **variables)
    gpu = run.gpu()
    assert (gpu["max_allocated"], causes(gpu), len(run.warnings)) == (2 * MIB, [cause], warnings)
    assert "Not seen: the allocations of NCCL" in run.text()
    assert words in run.text()


def test_the_real_cupti_cannot_run_on_the_virtual_driver_and_that_is_reported(allocate, tmp_path):
    real = without_vgpu_library("libcupti-vgpu.so", nvidia_library(12, "cupti"))
    run = record(tmp_path, *real, allocate, 2 * MIB, vgpu=on_vgpu())
    assert (run.gpu()["max_allocated"], causes(run.gpu()), len(run.warnings)) == (
        2 * MIB,
        ["cupti_refused"],
        1,
    )


def test_another_tools_variables_are_never_overwritten():
    theirs = {"CUDA_INJECTION64_PATH": "/a.so", "NVTX_INJECTION64_PATH": "/b.so"}
    assert execute("printenv", *theirs, LD_PRELOAD=LIBRARY, **theirs).stdout == "/a.so\n/b.so\n"


@pytest.mark.parametrize("order", ["subscribe(), allocate()", "allocate(), subscribe()"])
def test_a_job_that_subscribes_gets_the_slot(order, tmp_path):
    source = f"""
from ctypes import *
job, seen = CDLL(None), []
callback = CFUNCTYPE(None, c_void_p, c_int, c_int, c_void_p)(lambda *arguments: seen.append(arguments[2]))
def allocate():
    return job.cudaMalloc(byref(c_void_p()), c_size_t({2 * MIB}))
def subscribe():
    handle = c_void_p()
    return job.cuptiSubscribe(byref(handle), callback, None) or job.cuptiEnableCallback(1, handle, 1, 243)
print({order}, seen.clear(), allocate(), seen)
"""
    run = record(tmp_path, sys.executable, "-c", source, vgpu=on_vgpu())
    assert run.result.stdout == "0 0 None 0 [243, 243]\n"
    gpu = run.gpu()
    assert (gpu["max_allocated"], causes(gpu), run.warnings) == (4 * MIB, ["cupti_gave_way"], [])


@pytest.mark.parametrize("settings", ["", "expandable_segments:True"], ids=["native", "expandable"])
def test_torch_profiler_keeps_its_memory_events(python, settings, tmp_path):
    run = record(tmp_path, python, PROGRAMS / "allocator.py", "profiled", PYTORCH_CUDA_ALLOC_CONF=settings)
    assert (run.truth["profiled"], run.truth["kernels"]) == (60 * MIB, 1 if ON_REAL_GPU else 0)
    gpu = run.gpu()
    assert_totals_equal(gpu, run.truth)
    assert causes(gpu) == ["cupti_gave_way"]
    assert gpu["moment"]["overhead"]["libraries"] == 0


@pytest.mark.parametrize("function", ["cuptiSubscribe", "cuptiSubscribe_v2"])
def test_a_profiler_that_opens_cupti_by_itself_gets_the_slot(function, tmp_path):
    """As PyTorch's Cuspy does."""
    source = f"""
from ctypes import *
CDLL(None).cudaMalloc(byref(c_void_p()), c_size_t({2 * MIB}))
(path,) = {{line.split()[-1] for line in open("/proc/self/maps") if "libcupti" in line}}
callback = CFUNCTYPE(None, c_void_p, c_int, c_int, c_void_p)(print)
print(CDLL(path).{function}(byref(c_void_p()), callback, None, None))
"""
    run = record(tmp_path, sys.executable, "-c", source, vgpu=on_vgpu())
    assert (run.result.stdout, causes(run.gpu())) == ("0\n", ["cupti_gave_way"])


@pytest.mark.parametrize(("error", "card"), [(33, "virtualised"), (41, "confidential"), (42, "mining")])
def test_a_card_that_cupti_refuses_is_not_blamed_on_the_library(error, card, allocate, tmp_path):
    names = ("Subscribe", "Unsubscribe", "EnableCallback", "GetDeviceId")
    source = "".join(f"int cupti{name}(void) {{ return {error}; }}\n" for name in names)
    cupti = tmp_path / "libcupti.so.12"
    execute("gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", cupti, stdin=source)
    run = record(tmp_path, allocate, 2 * MIB, vgpu=on_vgpu(), MEMTRACE_CUPTI=cupti)
    (warning,) = run.warnings
    assert (card in warning, causes(run.gpu())) == (True, ["cupti_unsupported"])
    assert "libcupti" not in warning + run.text()
