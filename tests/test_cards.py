"""The cards that the virtual GPU can be. Capacities are from public logs."""

import re

import pytest
from harness import MIB, ROOT, memtrace, on_vgpu, run_job

pytestmark = pytest.mark.usual_release(12)

DOCUMENTED = re.findall(
    r"\| `([a-z][\w-]+)` \| ([\d.]+)", (ROOT / "docs/virtual-gpu.md").read_text().partition("## Values")[0]
)

TRAINING = """
import torch, truth
model = torch.nn.Sequential(
    torch.nn.Conv1d(8, 8, 3, padding=1), torch.nn.TransformerEncoderLayer(64, 2, batch_first=True)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
with torch.autocast("cuda", torch.float16):
    model(torch.zeros(4, 8, 64, device="cuda")).sum().backward()
optimizer.step()
card = torch.cuda.get_device_properties(0)
truth.write(name=card.name, capability=[card.major, card.minor], integrated=card.is_integrated,
            peers=torch.cuda.can_device_access_peer(0, 1))
"""


def chosen(spelling):
    words = ("--unprotected", "--", "printenv", "MEMTRACE_VGPU", "MEMTRACE_VGPU_MEMORY")
    name, capacity = memtrace("vgpu", "--gpu", spelling, *words).stdout.split()
    return name, int(capacity) / MIB


def complaint(spelling):
    return " ".join(memtrace("vgpu", "--gpu", spelling, "--", "true", status=2).stderr.split())


@pytest.mark.parametrize(
    ("printed", "name", "mebibytes"),
    [
        ("Tesla T4", "t4", 14912),
        ("Tesla V100-SXM2-32GB", "v100-32gb", 32494),
        ("Tesla V100-PCIE-16GB", "v100-16gb", 16160),
        ("NVIDIA A10G", "a10g", 22587),
        ("NVIDIA A100 80GB PCIe", "a100-80gb-pcie", 81049),
        ("NVIDIA H100 PCIe", "h100-pcie", 81008),
        ("NVIDIA RTX 6000 Ada Generation", "rtx6000-ada", 48622),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "rtx-pro-6000", 97250),
        ("NVIDIA GeForce RTX 4060 Ti", "rtx4060ti-8gb", 7782),
        ("NVIDIA GB10", "dgx-spark", 122572),
    ],
)
def test_the_names_that_nvidia_smi_prints(printed, name, mebibytes):
    assert chosen(printed) == (name, mebibytes)


def test_the_manual_has_every_card_and_its_size():
    known = re.search(r"one of: (.*);", complaint("voodoo2"))[1].split(", ")
    assert sorted(known) == sorted(name for name, _ in DOCUMENTED)
    for name, gibibytes in DOCUMENTED:
        assert chosen(name) == (name, pytest.approx(float(gibibytes) * 1024, abs=53))


def test_an_unknown_card_is_offered_its_like():
    assert "one of: v100-16gb, v100-32gb;" in complaint("Tesla V100")
    assert "one of: rtx4070, rtx4070ti;" in complaint("NVIDIA GeForce RTX 4070 SUPER")


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("t4", {"name": "Tesla T4", "capability": [7, 5], "integrated": 0, "peers": True}),
        ("dgx-spark", {"name": "NVIDIA GB10", "capability": [12, 1], "integrated": 1, "peers": False}),
    ],
)
def test_a_card_describes_itself(python, tmp_path, card, expected):
    truth = run_job(tmp_path, python, "-c", TRAINING, vgpu=on_vgpu(card, "--gpus", 2)).truth
    assert {key: truth[key] for key in expected} == expected


@pytest.mark.thorough
@pytest.mark.parametrize("card", [name for name, _ in DOCUMENTED])
def test_each_card_trains(python, tmp_path, card):
    run_job(tmp_path, python, "-c", TRAINING, vgpu=on_vgpu(card, "--gpus", 2))
