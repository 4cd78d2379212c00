"""Usage, under a launcher: frameworks.py SETUP [STEPS]. With 0 steps it trains until the file `stop` exists.

Each set-up gives the bytes that a rank should hold, worked out from the model's size alone.
"""

import functools
import itertools
import os
import sys

import torch
import torch.distributed as dist
import truth
from transformer import Block, build_on_gpu

WIDTH, DEPTH, TOKENS = 2048, 4, 512
MATRICES = DEPTH * 12 * WIDTH * WIDTH  # Biases and norms add 0.05%.


def batch(dtype):
    return torch.zeros(1, TOKENS, WIDTH, dtype=dtype).cuda()


def plain_step(model, dtype=torch.float32):
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        model(batch(dtype)).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def ddp(ranks, **options):
    model = build_on_gpu(WIDTH, DEPTH, torch.float32, recompute=False)
    step = plain_step(torch.nn.parallel.DistributedDataParallel(model, **options))
    return step, (4 * MATRICES, 0, 8 * MATRICES)


def fsdp1(ranks, **options):
    from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecision
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    model = FullyShardedDataParallel(
        build_on_gpu(WIDTH, DEPTH, torch.float32, recompute=False),
        auto_wrap_policy=ModuleWrapPolicy({Block}),
        mixed_precision=MixedPrecision(param_dtype=torch.bfloat16),
        **options,
    )
    return plain_step(model), (4 * MATRICES // ranks, 0, 8 * MATRICES // ranks)


def fsdp2(ranks, **options):
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    model = build_on_gpu(WIDTH, DEPTH, torch.float32, recompute=False)
    # The first block is left to the root, which stays gathered from forward to backward.
    for part in [*model.blocks[1:], model]:
        fully_shard(part, mp_policy=MixedPrecisionPolicy(param_dtype=torch.bfloat16), **options)
    return plain_step(model), (4 * MATRICES // ranks, 0, 8 * MATRICES // ranks)


def tensor_parallel(ranks):
    from torch.distributed.tensor import Replicate
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    model = build_on_gpu(WIDTH, DEPTH, torch.float32, recompute=False)
    mesh = dist.device_mesh.init_device_mesh("cuda", (ranks,))
    for block in model.blocks:
        plan = {
            "qkv": ColwiseParallel(output_layouts=Replicate()),
            "up": ColwiseParallel(),
            "down": RowwiseParallel(),
        }
        parallelize_module(block, mesh, plan)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)

    def step():
        model(batch(torch.float32)).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    held = MATRICES // 12 + MATRICES * 11 // 12 // ranks  # One matrix in twelve is not split.
    return step, (4 * held, 0, 8 * held)


def zero(ranks, stage):
    import deepspeed

    model = build_on_gpu(WIDTH, DEPTH, torch.bfloat16, recompute=False)
    groups = [{"params": model.blocks[:1].parameters()}, {"params": model.blocks[1:].parameters()}]
    settings = {
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 2,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 50_000_000},
    }
    engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(groups), config=settings)

    def step():
        for _ in range(2):
            engine.backward(engine(batch(torch.bfloat16)).mean())
            engine.step()

    return step, (2 * MATRICES // (ranks if stage == 3 else 1), 4 * MATRICES // ranks, 8 * MATRICES // ranks)


def megatron(ranks, sharded):
    from megatron.core import parallel_state, tensor_parallel
    from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig
    from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
    from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
    from megatron.core.transformer import TransformerConfig
    from megatron.core.transformer.transformer_block import TransformerBlock

    parallel_state.initialize_model_parallel()
    tensor_parallel.model_parallel_cuda_manual_seed(1)
    precision = {"bf16": True, "params_dtype": torch.bfloat16}
    config = TransformerConfig(num_layers=DEPTH, hidden_size=WIDTH, num_attention_heads=16, **precision)
    layers = TransformerBlock(config, get_gpt_layer_local_spec()).cuda().bfloat16()
    buffers = DistributedDataParallelConfig(use_distributed_optimizer=sharded, grad_reduce_in_fp32=True)
    model = DistributedDataParallel(config, buffers, layers)
    optimizer = get_megatron_optimizer(
        OptimizerConfig(lr=1e-4, use_distributed_optimizer=sharded, **precision), [model]
    )

    def step():
        model.zero_grad_buffer()
        optimizer.zero_grad()
        model(batch(torch.bfloat16).transpose(0, 1), None).mean().backward()
        model.finish_grad_sync()
        optimizer.step()

    share = MATRICES // (ranks if sharded else 1)
    return step, (2 * MATRICES, 4 * share, 8 * share)


SETUPS = {
    "ddp": ddp,
    "ddp-views": functools.partial(ddp, gradient_as_bucket_view=True),
    "fsdp1": fsdp1,
    "fsdp1-original": functools.partial(fsdp1, use_orig_params=True),
    "fsdp2": fsdp2,
    "fsdp2-kept": functools.partial(fsdp2, reshard_after_forward=False),
    "tensor-parallel": tensor_parallel,
    **{f"zero{stage}": functools.partial(zero, stage=stage) for stage in (1, 2, 3)},
    "megatron": functools.partial(megatron, sharded=True),
    "megatron-whole": functools.partial(megatron, sharded=False),
}

setup, steps = [word for word in [*sys.argv[1:], "6"] if not word.startswith("--local_rank")][:2]
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
# Megatron gathers objects, which the virtual GPU cannot carry under --no-values.
dist.init_process_group("cpu:gloo,cuda:nccl" if setup.startswith("megatron") else "nccl")
step, (weights, masters, state) = SETUPS[setup](dist.get_world_size())
for number in range(int(steps)) or itertools.count():
    step()
    if number == 0 and setup.startswith("ddp"):
        truth.await_collectives()
    if steps == "0" and truth.is_told_to_stop(number):
        break
truth.write(weights_trainable=weights, master_weights=masters, optimizer_state=state)
dist.destroy_process_group()
