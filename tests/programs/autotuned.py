"""Usage: autotuned.py triton | padding | max-autotune"""

import sys

import torch
import triton
import triton.language as tl
import truth
from torch._dynamo.utils import counters

tried = set()


def variant(block):
    return triton.Config({"BLOCK": block}, pre_hook=lambda _: tried.add(block))


@triton.autotune([variant(1 << power) for power in range(4, 12)], key=["count"], restore_value=["data"])
@triton.jit
def double(data, count, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK > 16)
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(data + places, 2 * tl.load(data + places, places < count), places < count)


def tune_triton():
    data = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
    double[lambda chosen: (len(data) // chosen["BLOCK"],)](data, len(data))
    truth.write(tried=sorted(tried), chosen=double.best_config.kwargs["BLOCK"])


def is_padded(rows, columns, dtype):
    left, right = (
        torch.empty(shape, dtype=dtype, device="cuda") for shape in ((rows, 2048), (2048, columns))
    )
    torch._dynamo.reset()
    _, code = torch._inductor.utils.run_and_get_code(torch.compile(lambda a, b: (a @ b).relu()), left, right)
    return "4104" in code[0] or "4100" in code[0]


def pad():
    truth.write(
        odd_columns=is_padded(4096, 4097, torch.bfloat16),
        odd_rows=is_padded(4097, 4096, torch.bfloat16),
        no_tensor_cores=is_padded(4096, 4097, torch.float32),
    )


def tune_inductor():
    model = torch.nn.Sequential(torch.nn.Linear(2048, 4096), torch.nn.GELU(), torch.nn.LayerNorm(4096))
    compiled = torch.compile(model.cuda().bfloat16(), mode="max-autotune-no-cudagraphs")
    compiled(torch.zeros(512, 2048, dtype=torch.bfloat16, device="cuda")).sum().backward()
    timings = sum(count for name, count in counters["inductor"].items() if name.endswith("benchmark_gpu"))
    truth.write(timings=timings, searches=counters["inductor"]["select_algorithm_autotune"])


{"triton": tune_triton, "padding": pad, "max-autotune": tune_inductor}[sys.argv[1]]()
