"""Makes Triton's and Inductor's autotuning quick and repeatable.

Both compile many variants of a kernel and keep the fastest, but here a timing is only the host's noise. So
all variants take the same time, the first wins, and few are compiled. One is still tried in earnest, since
the copies of its arguments and the buffer that clears the L2 cache take memory on a real card too.

All of this reaches into private names. Where a release lacks one, that part of it tunes in full.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from typing import Any, Callable

MILLISECONDS = 1.0
ALIGNMENT = 16  # The bytes at which each row must start for the fastest tensor-core kernels.


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a function or method with one that is given the original first."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name, None)
        if original:
            setattr(owner, name, functools.wraps(original)(lambda *a, **k: wrapper(original, *a, **k)))

    return replace


def same_time(result: Any) -> Any:
    """In the form of a real result. Infinity stays, since it marks a variant that cannot run."""
    if isinstance(result, (list, tuple)):
        return [same_time(each) for each in result]
    return result if math.isinf(result) else MILLISECONDS


def shorten_triton_timing(testing: Any) -> None:
    @around(testing, "do_bench")
    def time_once(original: Any, fn: Any, warmup: int = 0, rep: int = 0, *rest: Any, **options: Any) -> Any:
        return same_time(original(fn, 0, 0, *rest, **options))


def try_one_triton_variant(autotuner: Any) -> None:
    tuner = getattr(autotuner, "Autotuner", None)

    @around(tuner, "prune_configs")
    def start_search(original: Any, self: Any, *arguments: Any, **options: Any) -> Any:
        self.memtrace_timing = None
        return original(self, *arguments, **options)

    @around(tuner, "_bench")
    def tie_with_first(original: Any, self: Any, /, *arguments: Any, **options: Any) -> Any:
        if getattr(self, "memtrace_timing", None) is None:
            timing = original(self, *arguments, **options)
            if math.isinf(timing[0] if isinstance(timing, (list, tuple)) else timing):
                return timing
            self.memtrace_timing = timing
        return self.memtrace_timing


def shorten_inductor_timing(benchmarking: Any) -> None:
    @around(getattr(benchmarking, "InductorBenchmarker", None), "benchmark_gpu")
    def time_once(original: Any, self: Any, function: Any, *rest: Any, **options: Any) -> Any:
        if not rest:
            options.update(memory_warmup_iters=0, benchmark_iters=1)
        return same_time(original(self, function, *rest, **options))


def offer_one_template(config: Any) -> None:
    """cuBLAS and cuDNN come first and so win, unfused, which is the choice that takes most memory."""
    choices = {
        "test_configs.max_mm_configs": 1,
        "test_configs.max_flex_configs": 1,
        "benchmark_epilogue_fusion": False,
    }
    for name, value in choices.items():
        # As defaults, which hold in every thread and yield to the job's own settings.
        with contextlib.suppress(AttributeError, KeyError):
            config._config[name].default = value


def compile_two_inductor_variants(heuristics: Any) -> None:
    @around(getattr(heuristics, "CachingAutotuner", None), "_precompile_worker")
    def compile_two(original: Any, self: Any) -> Any:
        # With one, nothing would be timed. The first two of a hand-written kernel may not suit the card.
        if self.configs and not self.custom_kernel:
            self.configs = self.configs[:2]
        return original(self)


def skip_descent(descent: Any) -> None:
    @around(getattr(descent, "CoordescTuner", None), "autotune")
    def stay(original: Any, self: Any, func: Any, baseline_config: Any, baseline_timing: Any = None) -> Any:
        if baseline_timing is None:
            func(baseline_config)
        return baseline_config


def gains_from_padding(left: Any, right: Any) -> bool:
    """Whether a product could use tensor cores, but for rows that are out of line."""
    matmul = sys.modules["torch"].backends.cuda.matmul
    has_tf32 = matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32
    size = left.element_size()
    row_lengths = (*left.stride()[-2:], *right.stride()[-2:], right.shape[-1])
    return (size == 2 or has_tf32) and any(
        isinstance(length, int) and length > 1 and length * size % ALIGNMENT for length in row_lengths
    )


def pad_as_a_card_would(padding: Any) -> None:
    @around(padding, "should_pad_bench_key")
    def decide(original: Any, match: Any, mat1: Any, mat2: Any, *rest: Any, **options: Any) -> Any:
        # Inductor asks for this key, times both forms, and on a tie pads only if this flag is set.
        padding._skip_do_bench_times = gains_from_padding(mat1, mat2)
        return original(match, mat1, mat2, *rest, **options)


ACTIONS: dict[str, Callable[[Any], None]] = {
    "triton.testing": shorten_triton_timing,
    "triton.runtime.autotuner": try_one_triton_variant,
    "torch._inductor.config": offer_one_template,
    "torch._inductor.fx_passes.pad_mm": pad_as_a_card_would,
    "torch._inductor.runtime.benchmarking": shorten_inductor_timing,
    "torch._inductor.runtime.coordinate_descent_tuner": skip_descent,
    "torch._inductor.runtime.triton_heuristics": compile_two_inductor_variants,
}
