"""Figures that others measured on real cards, and the job that repeats each.

Add a row before you know its error, and never drop one for missing.
"""

from __future__ import annotations

from dataclasses import dataclass

MIB, GIB = 1 << 20, 1 << 30

SOURCES = {
    "erees": "https://erees.dev/transformer-memory",
    "Raschka": "https://github.com/rasbt/LLMs-from-scratch/tree/28c65cd/ch05/10_llm-training-speed",
    "torchtitan": "https://github.com/pytorch/torchtitan/issues/929",
    "fitcheck": "https://github.com/Anassbzdd/fitcheck/blob/1e72b19/data/measurements/t4-phase3-2026-09-16.json",
    "Liger": "https://github.com/linkedin/Liger-Kernel/blob/ead96b61/benchmark/data/all_benchmark_data.csv",
    "InvokeAI": "https://github.com/invoke-ai/InvokeAI/tree/7785061e7d/vae_benchmarks",
    "PyTorch": "https://pytorch.org/tutorials/intermediate/custom_function_conv_bn_tutorial.html",
}

# The keys are those that the jobs write.
METRICS = {
    "max_allocated": "peak allocated",
    "max_reserved": "peak reserved",
    "first_max_reserved": "peak reserved, step 1",
    "allocated": "allocated at the end",
    "reserved": "reserved at the end",
}


@dataclass(frozen=True)
class Card:
    label: str
    virtual: str


@dataclass(frozen=True)
class Row:
    source: str
    card: Card
    setup: str
    job: str  # A script's path from the root, and its arguments.
    published: float  # bytes
    metric: str = "max_allocated"
    also_reserved: float | None = None  # The peak, where the source gives that too.
    packages: str | None = None  # The name of a file in scripts/requirements, to lay over PyTorch.
    is_fitted: bool = False  # The virtual GPU has a rule that was chosen with this figure in view.


A100, H100, T4 = Card("A100", "a100-80gb"), Card("H100", "h100"), Card("T4", "t4")
RTX4090, RTX3070, UNNAMED = Card("RTX 4090", "rtx4090"), Card("RTX 3070", "rtx3060"), Card("not named", "a10")


def small_transformers() -> list[Row]:
    nano = ("erees", A100, "nanoGPT, autocast, 12 x 1024", "tests/programs/published.py nanogpt")
    plain = ("Raschka", A100, "GPT-2, fp32, 8 x 1024", "tests/programs/published.py gpt2-small")
    rows = [
        Row(*nano, 21.898 * GIB),
        Row(*nano, 2_064_403_456, "allocated"),
        Row(*plain, 26.2617 * GIB, "max_reserved"),
        Row(*plain, 2.5069 * GIB, "allocated"),
    ]
    for mode, words, batch, reserved in (
        ("eager", 50257, 8, 5.9004),
        ("compiled", 50257, 8, 6.1875),
        ("compiled", 50304, 8, 5.8906),
        ("compiled", 50304, 32, 22.5078),
    ):
        setup = f"GPT-2, bf16, {mode}, {words:,} words, {batch} x 1024"
        job = f"bench/setups/tuned_gpt2.py {mode} {words} {batch}"
        is_padded = mode == "compiled" and words % 8 != 0
        rows.append(Row("Raschka", A100, setup, job, reserved * GIB, "reserved", is_fitted=is_padded))
    return rows


def sharded() -> list[Row]:
    llama = ("torchtitan", H100, "Llama 3 8B, FSDP2 on 8, compiled", "bench/setups/sharded_llama.py")
    return [Row(*llama, 40.15 * GIB, "first_max_reserved"), Row(*llama, 47.65 * GIB, "max_reserved")]


def adapters() -> list[Row]:
    """The first twelve runs in the source's file."""
    return [
        Row(
            "fitcheck",
            T4,
            f"{model}, {'QLoRA' if storage == 'nf4' else 'LoRA'}, {attention}, {batch} x {tokens}",
            f"bench/setups/adapters.py {model} {storage} {attention} {batch} {tokens}",
            allocated * MIB,
            also_reserved=reserved * MIB,
            packages="frameworks",
        )
        for model, storage, attention, batch, tokens, allocated, reserved in (
            ("Qwen2.5-1.5B", "nf4", "eager", 1, 2048, 6850.05, 7584),
            ("Qwen2.5-1.5B", "fp16", "eager", 1, 2048, 7410.32, 8122),
            ("Qwen2.5-1.5B", "nf4", "sdpa", 1, 2048, 6831.17, 7604),
            ("Qwen2.5-1.5B", "fp16", "sdpa", 1, 2048, 7402.32, 7766),
            ("SmolLM2-1.7B", "nf4", "eager", 1, 2048, 4323.01, 4820),
            ("SmolLM2-1.7B", "fp16", "eager", 1, 2048, 5706.23, 7146),
            ("SmolLM2-1.7B", "nf4", "sdpa", 1, 2048, 3345.76, 3796),
            ("SmolLM2-1.7B", "fp16", "sdpa", 1, 2048, 4976.98, 5398),
            ("TinyLlama-1.1B", "nf4", "eager", 1, 1024, 2020.45, 2356),
            ("TinyLlama-1.1B", "nf4", "sdpa", 1, 1024, 1843.07, 2034),
            ("TinyLlama-1.1B", "nf4", "sdpa", 12, 1024, 9371.70, 11258),
            ("TinyLlama-1.1B", "nf4", "eager", 2, 1024, 2873.71, 3624),
        )
    ]


def layers() -> list[Row]:
    head, experts = "Llama 3's head and loss", "128 experts"
    return [
        Row(
            "Liger",
            card,
            setup.format(f"{size:,}"),
            f"bench/setups/liger_layers.py {layer} {size}",
            allocated * MIB,
            packages=packages,
        )
        for card, setup, layer, size, allocated, packages in (
            (A100, "cross-entropy, {} classes", "cross_entropy", 131072, 40960.13, None),
            (A100, "SwiGLU, 4 x {}", "swiglu", 8192, 6372.25, None),
            (A100, head + ", {} tokens", "plain_head", 4096, 6092.28, None),
            (A100, head + ", {} tokens", "plain_head", 32768, 27582.5, None),
            (A100, head + ", fused, {} tokens", "fused_head", 4096, 4245.55, "liger-0.4"),
            (A100, head + ", fused, {} tokens", "fused_head", 32768, 5794.63, "liger-0.4"),
            (H100, experts + " in a loop, {} tokens", "looped_experts", 128, 5466.69, None),
            (H100, experts + " in a loop, {} tokens", "looped_experts", 2048, 5775.13, None),
            (H100, experts + " in a loop, {} tokens", "looped_experts", 8192, 6763.21, None),
            (H100, experts + " in a loop, {} tokens", "looped_experts", 32768, 10711.86, None),
            (H100, experts + ", fused, {} tokens", "fused_experts", 8192, 5569.38, "liger-0.8"),
            (H100, experts + ", fused, {} tokens", "fused_experts", 32768, 8261.53, "liger-0.8"),
        )
    ]


def convolutions() -> list[Row]:
    """The rule for cuDNN's workspace came from InvokeAI's figures, so none of those is a test of it."""
    inference = [
        Row(
            "InvokeAI",
            RTX4090,
            f"SD 1.5 VAE, {direction}, fp{bits}, {side} px",
            f"bench/setups/autoencoder.py {direction} float{bits} {side}",
            allocated * MIB,
            also_reserved=reserved * MIB,
            packages="frameworks",
            is_fitted=True,
        )
        for direction, bits, side, allocated, reserved in (
            ("decode", 16, 512, 783.04, 1252),
            ("decode", 16, 1024, 2607.32, 4460),
            ("decode", 16, 2048, 9904.44, 17228),
            ("encode", 16, 512, 559.38, 770),
            ("encode", 16, 1024, 1715.85, 2354),
            ("decode", 32, 1024, 4170.49, 6048),
            ("decode", 32, 2048, 15692.74, 20898),
            ("encode", 32, 1024, 2901.30, 3486),
        )
    ]
    training = [
        Row(
            "PyTorch",
            card,
            f"training a small CNN, fp32, cuDNN {cudnn}",
            "bench/setups/digits.py",
            peak * GIB,
        )
        for card, cudnn, peak in ((UNNAMED, "8.9", 1.90), (RTX3070, "8.0", 2.68))
    ]
    return inference + training


ROWS = [*small_transformers(), *sharded(), *adapters(), *layers(), *convolutions()]
