"""Measures what a convolution and its two gradients take beyond their results."""

import os
import sys

import torch
import truth


def scratch_of(work):
    work()  # cudnn.benchmark makes its choice here.
    torch.cuda.reset_peak_memory_stats()
    result = work()  # noqa: F841
    stats = torch.cuda.memory_stats()
    return stats["requested_bytes.all.peak"] - stats["requested_bytes.all.current"]


def measure(dtype=torch.half, space=(128, 128), kernel=3, groups=1, layout=torch.contiguous_format):
    def tensor(*shape):
        return torch.empty(shape, dtype=dtype, device="cuda", memory_format=layout)

    x, y = tensor(8, 64, *space), tensor(8, 128, *space)
    weight = tensor(128, 64 // groups, *[kernel] * len(space))
    ones = [1] * len(space)
    rest = (ones, [kernel // 2] * len(space), ones, False, [0] * len(space), groups)
    aten = torch.ops.aten
    return [
        scratch_of(lambda: aten.convolution(x, weight, None, *rest)),
        scratch_of(lambda: aten.convolution_backward(y, x, weight, None, *rest, [True, False, False])),
        scratch_of(lambda: aten.convolution_backward(y, x, weight, None, *rest, [False, True, False])),
    ]


def convolutions():
    """PyTorch remembers the engine for each shape, so no two cases have the same."""
    cases = {
        "fp16": measure(),
        "bf16": measure(torch.bfloat16),
        "fp32": measure(torch.float),
        "3-D": measure(space=(16, 32, 32)),
        "channels-last": measure(layout=torch.channels_last),
        "1x1": measure(kernel=1),
        "depthwise": measure(groups=64),
    }
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        cases["benchmark"] = measure(space=(64, 256))
    os.environ["CUDNN_CONV_WSCAP_DBG"] = "32"
    cases["limited"] = measure(space=(256, 64))
    del os.environ["CUDNN_CONV_WSCAP_DBG"]

    # Room for 48 MiB of tensors and a result, but not for a workspace too.
    torch.cuda.empty_cache()
    crowd = torch.empty(torch.cuda.mem_get_info()[0] - (90 << 20), dtype=torch.uint8, device="cuda")  # noqa: F841
    cases["crowded"] = measure(space=(32, 512))
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        cases["crowded benchmark"] = measure(space=(512, 32))
    truth.write(**cases, ooms=torch.cuda.memory_stats()["num_ooms"])


def vae():
    from diffusers import AutoencoderKL

    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    with torch.device("meta"):
        model = AutoencoderKL(block_out_channels=(128, 256, 512, 512), layers_per_block=2, **blocks)
    model = model.half().to_empty(device="cuda").eval()
    with torch.inference_mode():
        model.decode(torch.zeros(1, 4, 128, 128, dtype=torch.half, device="cuda"))
    truth.write(peak=torch.cuda.max_memory_allocated())


vae() if "vae" in sys.argv else convolutions()
