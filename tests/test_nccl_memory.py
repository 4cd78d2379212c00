"""When the virtual NCCL takes memory, and how much."""

import pytest
from harness import PROGRAMS, ROOT, execute, on_vgpu, run_job

pytestmark = pytest.mark.usual_release(12)

# MiB, from the trace of an H200 and from NCCL's source.
KERNELS, STATE, CONNECTION = 356, 16, 10 + 2


@pytest.mark.parametrize(
    ("card", "ranks", "expected"),
    [
        ("h100", 1, {}),
        ("rtx4090", 2, {}),
        (
            "h100",
            3,
            {
                "broadcast": 24 * CONNECTION,
                "all_reduce": 3 * 16 * 2,
                "pass_on": 32 * CONNECTION,
                "all_to_all": 32 * CONNECTION,
            },
        ),
        pytest.param(
            "l40s",
            3,
            {
                "broadcast": 4 * CONNECTION,
                "all_reduce": 4 * CONNECTION,
                "pass_on": 2 * CONNECTION,
                "all_to_all": 2 * CONNECTION,
            },
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_buffers_come_with_first_use(python, tmp_path, card, ranks, expected):
    options = {"vgpu": on_vgpu(card, "--gpus", ranks), "ranks": ranks if ranks > 1 else 0}
    always = {"start": KERNELS + STATE, "group": STATE, "allocate": 6, "free": -6}
    end = {"end": -2 * STATE - sum(expected.values())}
    truths = run_job(tmp_path, python, PROGRAMS / "connections.py", **options).truths
    assert len(truths) == ranks
    for truth in truths:
        assert {name: size for name, size in truth["taken"].items() if size} == always | expected | end


@pytest.fixture(scope="module")
def size_of(tmp_path_factory):
    program = tmp_path_factory.mktemp("bin") / "nccl_sizes"
    sources = PROGRAMS / "nccl_sizes.c", ROOT / "vgpu/libraries/nccl_sizes.c", ROOT / "vgpu/cards.c"
    execute("gcc", "-D_GNU_SOURCE", "-I", ROOT, *sources, "-o", program)
    return lambda *words: tuple(map(int, execute(program, *words).stdout.split()))


def test_sizes_agree_with_public_reports(size_of):
    """NVIDIA/nccl issue 1685 has 3.3 GB for an all-to-all on eight H100s. Users give 544 to 688 MB on four A100s."""
    assert (KERNELS + size_of("h100", 8, 0, 7)[0]) * 2**20 == pytest.approx(3.3e9, rel=0.05)
    assert 544e6 < size_of("a100-80gb", 4, 1, 0)[0] * 2**20 < 688e6


def test_cards_without_peer_access_keep_buffers_on_the_host(size_of):
    assert size_of("rtx4090", 2, 1, 1) == (STATE, (4 + 2) * CONNECTION)


def test_other_machines_add_nothing_per_rank(size_of):
    assert size_of("h100", 16, 1, 15) == size_of("h100", 16384, 1, 16383)
