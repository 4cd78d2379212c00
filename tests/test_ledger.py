"""Each kind of CUDA memory counts once, whether a hook sees it, the driver reports it, or both."""

import pytest
from harness import MIB, PROGRAMS, compile_cuda_program, line_of, on_vgpu, record, report

DRIVER_ONLY, RUNTIME_KINDS = PROGRAMS / "driver_only.c", PROGRAMS / "runtime_kinds.c"

# Plain, pitched (rows of 1000 bytes take 1024), managed, three arrays, and two from pools.
SIZES = [size * MIB for size in (2, 4, 8, 16, 32, 64 + 16, 128, 256)]


@pytest.fixture(scope="module", params=[11, 12, 13], ids=lambda release: f"cuda{release}")
def any_release(request):
    return request.param


@pytest.fixture(scope="module")
def driver_only(any_release, tmp_path_factory):
    return compile_cuda_program(
        DRIVER_ONLY, tmp_path_factory.mktemp("bin") / "static", any_release, libraries=[]
    )


def others(moment):
    return sorted((row["kind"], row["bytes"]) for row in moment["libraries"])


def assert_has_every_kind(run, source, program):
    peak = run.at("peak")
    assert sorted(row["bytes"] for row in peak["sites"]) == SIZES
    smallest = peak["sites"][-1]
    assert (smallest["site"]["file"], smallest["site"]["line"]) == (str(source), line_of(source, "the site"))
    assert smallest["library"] == program.name
    later = run.at("1:host only")
    assert (later["allocated"], others(later)) == (0, [("pinned", size * MIB) for size in (1, 2, 4)])
    end = run.at("end")
    assert (end["allocated"], end["libraries"], run.warnings) == (0, [], [])


@pytest.mark.parametrize("streams", [[], ["per-thread"]], ids=["legacy", "ptsz"])
def test_every_kind_through_the_driver(driver_only, streams, tmp_path):
    run = record(tmp_path, driver_only, "kinds", *streams)
    assert_has_every_kind(run, DRIVER_ONLY, driver_only)
    gpu = run.gpu("--at", "end")
    assert (gpu["allocations"], gpu["name"][:6], gpu["unseen"]) == (len(SIZES), "NVIDIA", [])
    overhead = gpu["moment"]["overhead"]
    assert (overhead["cache"], overhead["unexplained"]) == (128 * MIB, 0), "an async free stays in its pool"


@pytest.mark.parametrize("cupti", ["1", "0"], ids=["with cupti", "hooks alone"])
@pytest.mark.parametrize("flags", [[], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]], ids=["legacy", "ptsz"])
def test_every_kind_through_the_runtime(any_release, flags, cupti, tmp_path):
    program = compile_cuda_program(RUNTIME_KINDS, tmp_path / "shared", any_release, *flags)
    run = record(tmp_path, program, MEMTRACE_CUPTI=cupti)
    assert_has_every_kind(run, RUNTIME_KINDS, program)
    assert run.gpu()["allocations"] == len(SIZES) + 1
    assert run.at("1:volume")["allocated"] == 1024 * 64 * 32


@pytest.mark.parametrize(
    ("scenario", "moment", "held"), [("nccl", "1:unmapped", 64), ("ggml", "1:released", 2 + 4 + 8 + 16 + 32)]
)
def test_virtual_memory_lives_until_its_handle_and_mapping_are_both_gone(
    driver_only, scenario, moment, held, tmp_path
):
    run = record(tmp_path, driver_only, scenario)
    assert run.gpu()["max_allocated"] == run.at(moment)["allocated"] == held * MIB
    end = run.at("end")
    assert (end["allocated"], end["overhead"]["unexplained"]) == (0, 0)


def test_aliases_imports_and_host_memory_add_nothing_to_the_card(driver_only, tmp_path):
    gpu = record(tmp_path, driver_only, "aliases").gpu("--at", "end")
    moment = gpu["moment"]
    assert (gpu["max_allocated"], moment["allocated"]) == (16 * MIB, 16 * MIB)
    assert others(moment) == [("imported", 16 * MIB), ("pinned", 8 * MIB)]
    assert (moment["overhead"]["libraries"], moment["overhead"]["unexplained"]) == (0, 0)


def test_a_contexts_end_frees_its_own_but_not_pools_or_physical_memory(driver_only, tmp_path):
    run = record(tmp_path, driver_only, "teardown")
    assert run.gpu()["max_allocated"] == (2 + 32 + 8 + 4) * MIB
    assert run.at("1:destroyed")["allocated"] == (2 + 32 + 8) * MIB
    end = run.at("end")
    assert (end["allocated"], end["libraries"]) == ((32 + 8) * MIB, [])
    assert (end["process"], end["overhead"]["context"]) == (0, 0), "NVML lists no process without a context"


def test_failed_calls_change_nothing_and_are_listed(driver_only, tmp_path):
    run = record(tmp_path, driver_only, "failures")
    gpu = run.gpu("--at", "end")
    assert (gpu["allocations"], gpu["moment"]["allocated"]) == (1, 2 * MIB)
    assert [(call["call"], call["error"], call["request"]) for call in gpu["failed_calls"]] == [
        ("cuMemAlloc_v2", 1, 1000)
    ]
    assert [(oom["request"], oom["site"]["line"]) for oom in gpu["ooms"]] == [
        (1 << 40, line_of(DRIVER_ONLY, "too much"))
    ]


def test_an_ipc_import_is_the_exporters_memory(driver_only, tmp_path):
    run = record(tmp_path, driver_only, "ipc").run
    assert sorted(gpu["max_allocated"] for gpu in report(run)["gpus"]) == [0, 64 * MIB]
    (importer,) = [gpu["moment"] for gpu in report(run, "--at", "1:open once")["gpus"] if gpu["moment"]]
    assert others(importer) == [("imported", None)]
    assert [gpu["moment"]["libraries"] for gpu in report(run, "--at", "end")["gpus"]] == [[], []]


def test_a_bare_context_is_a_use_of_its_gpu(driver_only, tmp_path):
    run = record(tmp_path, driver_only, "stray-context", vgpu=on_vgpu("a10", "--gpus", 2))
    bare, used = report(run.run)["gpus"]
    assert (bare["device"], bare["max_allocated"], used["device"], used["max_allocated"]) == (
        0,
        0,
        1,
        2 * MIB,
    )
    assert bare["moment"]["process"] == used["moment"]["process"] - 2 * MIB > 0
