"""memtrace fit --world-size: one process answers for a job of any size."""

import pytest
from harness import FRAMEWORKS, MIB, NEWEST_PYTHON, ONE_PYTHON, PROGRAMS, fit, memtrace, report, torchrun

thorough = pytest.mark.thorough

SHARDED = """
import os, torch
from torch.distributed.fsdp import fully_shard
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
model = torch.nn.Sequential(*[torch.nn.Linear(8192, 8192, bias=False, device="meta") for _ in range(4)])
for part in *model, model:
    fully_shard(part)
optimizer = torch.optim.AdamW(model.to_empty(device="cuda").parameters())
for _ in range(3):
    model(torch.ones(8, 8192, device="cuda")).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def alone(folder, size, *words, status=0, **variables):
    return fit(folder, "h100", "--world-size", size, *words, status=status, **variables)


def test_one_rank_of_thousands_holds_its_share_and_none_is_missed(tmp_path):
    command = ["fit", "--gpu", "h100", "--world-size", 4096, "-o", "out", "--", ONE_PYTHON, "-c", SHARDED]
    text = " ".join(memtrace(*command, cwd=tmp_path).stdout.split())
    assert "One rank of 4096 was run" in text
    roles = report(tmp_path / "out")["gpus"][0]["moment"]["roles"]
    assert roles["optimizer_state"] == 2 * 4 * 4 * 8192**2 // 4096
    assert "for a machine with 8 like it" in text
    assert "stands for all 4096" in " ".join(memtrace("report", tmp_path / "out").stdout.split())
    memtrace("check", tmp_path / "out", "--max-peak", "80GiB")


@pytest.mark.parametrize(
    "setup",
    [
        "fsdp2",
        *(
            pytest.param(setup, marks=thorough)
            for setup in ("ddp", "fsdp1", "tensor-parallel", "zero2", "zero3", "megatron")
        ),
    ],
)
def test_it_agrees_with_four_processes(setup, tmp_path):
    command = ["--steps", 3, "--", *torchrun(ONE_PYTHON, 4, PROGRAMS / "frameworks.py", setup, 1000)]
    one = alone(tmp_path, 4, *command, PYTHONPATH=FRAMEWORKS)
    four = fit(tmp_path, "h100", "--gpus", 4, *command, status=0, PYTHONPATH=FRAMEWORKS)
    assert (len(one["report"]["gpus"]), len(four["report"]["gpus"])) == (1, 4)
    first = min(four["report"]["gpus"], key=lambda gpu: gpu["rank"])
    assert one["report"]["gpus"][0]["max_allocated"] == pytest.approx(first["max_allocated"], rel=0.01)
    # ZeRO-2's ranks own different layers, and so peak at different times.
    assert one["needs"] == pytest.approx(four["needs"], rel=0.04 if setup == "zero2" else 0.01)
    assert one["estimated"] == pytest.approx(four["estimated"], abs=2 * MIB)
    assert (one["world_size"], one["warnings"], one["report"]["missing_ranks"]) == (4, [], 0)


@pytest.mark.parametrize(
    ("python", "words"), [(ONE_PYTHON, []), pytest.param(NEWEST_PYTHON, ["eager"], marks=thorough)]
)
def test_collectives_answer_as_if_all_ranks_were_alike(python, words, tmp_path):
    assert alone(tmp_path, 512, "--", python, PROGRAMS / "lone_rank.py", *words)["fits"] is True


@thorough
def test_accelerate_starts_one_rank(tmp_path):
    (tmp_path / "train.py").write_text("""
import accelerate, torch
accelerator = accelerate.Accelerator()
assert accelerator.num_processes == 64
model = torch.nn.Linear(1024, 1024)
model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters()))
for _ in range(3):
    accelerator.backward(model(torch.ones(8, 1024).cuda()).sum())
    optimizer.step()
assert accelerator.gather(torch.ones(1).cuda()).sum() == 64
""")
    launcher = [ONE_PYTHON.with_name("accelerate"), "launch", "--multi_gpu", "--num_processes", 8]
    verdict = alone(tmp_path, 64, "--", *launcher, "train.py")
    assert (len(verdict["report"]["gpus"]), verdict["warnings"]) == (1, [])


@thorough
def test_a_distributed_checkpoint_is_saved(tmp_path):
    source = (
        f"{SHARDED}import torch.distributed.checkpoint as c; c.save(model.state_dict(), checkpoint_id='c')"
    )
    assert alone(tmp_path, 64, "--", ONE_PYTHON, "-c", source)["covered"]["finished"] is True


@thorough
def test_fsdp_1_gathers_the_state_of_parameters_that_other_ranks_own(tmp_path):
    source = """
import torch
from torch.distributed.fsdp import FullyShardedDataParallel as Sharded
torch.distributed.init_process_group("nccl")
layers = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(4)])
model = Sharded(layers.cuda(), use_orig_params=True)
optimizer = torch.optim.AdamW(model.parameters())
model(torch.ones(8, 512).cuda()).sum().backward()
optimizer.step()
assert len(Sharded.optim_state_dict(model, optimizer)["state"]) == 8
"""
    assert alone(tmp_path, 64, "--", ONE_PYTHON, "-c", source)["covered"]["finished"] is True


@thorough
@pytest.mark.parametrize("python", [ONE_PYTHON, NEWEST_PYTHON])
def test_the_first_stage_of_pytorchs_pipeline_runs(python, tmp_path):
    source = """
import torch
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
torch.distributed.init_process_group("nccl")
stage = PipelineStage(torch.nn.Linear(512, 512).cuda(), 0, 4, torch.device("cuda", 0))
Schedule1F1B(stage, 8, loss_fn=torch.nn.MSELoss()).step(torch.ones(64, 512).cuda())
"""
    assert alone(tmp_path, 4, "--", python, "-c", source)["covered"]["finished"] is True


def test_a_pipeline_is_told_which_stage_was_tried(tmp_path):
    source = """
import torch, torch.distributed as dist
dist.init_process_group("nccl")
dist.send(torch.tensor([7, 9]).cuda(), 1)
dist.recv(shape := torch.zeros(2, dtype=torch.long).cuda(), 1)
assert shape.tolist() == [7, 9]
"""
    warnings = alone(tmp_path, 4, "--", ONE_PYTHON, "-c", source)["warnings"]
    assert any("only the first was tried" in warning for warning in warnings)


def test_a_job_with_no_process_group_is_told_so(allocate, tmp_path):
    assert "no process group" in alone(tmp_path, 64, "--", allocate, MIB)["warnings"][0]


def test_a_script_with_another_size_is_told_so(tmp_path):
    source = "import torch; torch.distributed.init_process_group('nccl', rank=0, world_size=2)"
    result = memtrace("fit", "--gpu", "h100", "--world-size", 64, "--", ONE_PYTHON, "-c", source, status=2)
    assert "asks for 2 ranks, but --world-size is 64" in result.stderr


@pytest.mark.parametrize("size", ["0", "many", "9999999"])
def test_a_bad_size_is_refused(size):
    assert (
        "--world-size"
        in memtrace("fit", "--gpu", "h100", "--world-size", size, "--", "true", status=2).stderr
    )
