"""Stable Diffusion 1.5's VAE, as invoke-ai/InvokeAI measured it.

Usage: autoencoder.py encode|decode float16|float32 SIDE
"""

from __future__ import annotations

import sys

import torch
import truth
from diffusers import AutoencoderKL

direction, dtype, side = sys.argv[1], getattr(torch, sys.argv[2]), int(sys.argv[3])
with torch.device("meta"):
    model = AutoencoderKL(
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
        sample_size=256,
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
    )
model = model.to(dtype).to_empty(device="cuda").eval()
shape = (1, 3, side, side) if direction == "encode" else (1, 4, side // 8, side // 8)
given = torch.zeros(shape, dtype=dtype, device="cuda")
for _ in range(2):
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with torch.inference_mode():
        if direction == "encode":
            result = model.encode(given).latent_dist.sample()
        else:
            result = model.decode(given / model.config.scaling_factor).sample
truth.write()
