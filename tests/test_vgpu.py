"""The virtual GPU, against published figures and NVIDIA's own headers."""

import re

import pytest
from harness import PROGRAMS, ROOT, compile_cuda_program, execute, on_vgpu, run_job, site_packages

pytestmark = pytest.mark.usual_release(12)

GIB = 1 << 30


def published(python, folder, name):
    # The figures are from releases that kept cuBLAS's workspace, which the newest do only on request.
    return run_job(
        folder, python, PROGRAMS / "published.py", name, vgpu=on_vgpu(), TORCH_CUBLAS_WORKSPACE_CACHE=1
    ).truth


def test_published_matmul(python, tmp_path):
    assert published(python, tmp_path, "matmul")["readings"] == [512, 8_520_704, 8_521_216, 17_041_408]


def test_published_nanogpt(python, tmp_path):
    ours = published(python, tmp_path, "nanogpt")
    assert ours["max_allocated"] / GIB == pytest.approx(21.898, rel=0.001)
    assert ours["allocated"] == pytest.approx(2_064_403_456, rel=0.001)


def test_published_gpt2_small_reserved(python, tmp_path):
    assert published(python, tmp_path, "gpt2-small")["max_reserved"] / GIB == pytest.approx(
        26.2617, rel=0.001
    )


def test_published_gpt2_small_allocated(python, release, tmp_path, request):
    if release == 13:
        reason = "0.21% low: PyTorch 2.16 leaves less slack in its blocks than the 2.6 that was measured"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    assert published(python, tmp_path, "gpt2-small")["allocated"] / GIB == pytest.approx(2.5069, rel=0.001)


@pytest.fixture
def run_python(python, tmp_path):
    def run(source, *card, **options):
        return run_job(
            tmp_path, python, "-c", "import torch\n" + source, vgpu=on_vgpu(*card), **options
        ).result

    return run


def test_capacity_and_a_real_out_of_memory_error(run_python):
    source = """
print(torch.cuda.device_count(), torch.cuda.get_device_name(1), torch.cuda.get_device_capability())
print(torch.cuda.mem_get_info()[1])
kept = [torch.empty(22 << 30, dtype=torch.uint8, device=device) for device in (0, 1)]
torch.empty(2 << 30, dtype=torch.uint8, device=0)
"""
    result = run_python(source, "RTX 4090", "--gpus", 2, fresh=True, status=1)
    description, total = result.stdout.splitlines()
    assert description == "2 NVIDIA GeForce RTX 4090 (8, 9)"
    assert int(total) / GIB == pytest.approx(23.6, rel=0.001)
    assert "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB" in result.stderr
    assert "meaningless" in result.stderr.splitlines()[0]


def test_expandable_segments_take_and_give_back_capacity(run_python):
    source = """
for _ in range(3):
    torch.empty(20 << 30, dtype=torch.uint8, device="cuda")
    torch.cuda.empty_cache()
print("reused")
torch.empty(23 << 30, dtype=torch.uint8, device="cuda")
"""
    result = run_python(source, "a10", status=1, PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
    assert result.stdout == "reused\n"
    assert "torch.OutOfMemoryError" in result.stderr


def test_no_stale_byte_is_read_back(run_python):
    source = """
small = torch.full([4], 7).cuda()
print(small.tolist())
del small
print(torch.ones(4, dtype=torch.long, device="cuda").tolist())
host = torch.full([1 << 20], 7)
print(host.copy_(torch.ones(1 << 20, dtype=torch.long, device="cuda")).count_nonzero().item())
print(torch.zeros(4).pin_memory().is_pinned(), torch.zeros(4).is_pinned())
"""
    assert run_python(source).stdout == "[7, 7, 7, 7]\n[0, 0, 0, 0]\n0\nTrue False\n"


def test_an_unsupported_call_fails_by_name(run_python):
    result = run_python("torch._cslt_compress(torch.ones(64, 64, device='cuda').half())", status=1)
    assert "unsupported call: cusparseLtInit" in result.stderr


def test_no_call_of_pytorchs_falls_through_to_nvidias_libraries(python):
    def symbols(libraries, kind):
        return set(re.findall(r" (\w+)(?:@.*)?$", execute("nm", "-D", kind, *libraries).stdout, re.MULTILINE))

    imported = symbols((site_packages(python) / "torch/lib").glob("*.so"), "--undefined-only")
    ours = symbols((ROOT / "build/lib/memtrace").glob("*.so*"), "--defined-only")
    wanted = {
        name
        for name in imported
        if re.match(r"(__cuda|cuda|cu(?!File)|cublas|cudnn|cufft|cusolver|cusparse|cupti|nccl)[A-Z]", name)
    }
    assert len(wanted) > 200
    needs_no_device = (
        r"(cublasLt|cudnn|cusparse|nccl)Get(Version|CudartVersion|Property|ErrorString|LastErrorString)"
    )
    assert {name for name in wanted - ours if not re.fullmatch(needs_no_device, name)} == set()


def test_device_properties_have_each_releases_layout(release, tmp_path):
    program = compile_cuda_program(PROGRAMS / "describe_device.c", tmp_path / "describe", release)
    name, total, *fields = execute(*on_vgpu("l40s", "--memory", "3G"), program).stdout.splitlines()
    assert (name, int(total)) == ("NVIDIA L40S", 3 * GIB)
    assert "multiProcessorCount 142 142" in fields
    assert [line for line in fields if not re.fullmatch(r"\S+ ([1-9]\d*) \1", line)] == []


def test_compiler_caches_are_private(tmp_path):
    shared = {"TORCHINDUCTOR_CACHE_DIR": "/shared", "TRITON_CACHE_DIR": "/shared"}
    folders = execute(*on_vgpu(), "printenv", *shared, XDG_CACHE_HOME=tmp_path, **shared).stdout.split()
    assert [folder.startswith(f"{tmp_path}/memtrace-vgpu/") for folder in folders] == [True, True]
