"""Autotuning on the virtual GPU, where timings mean nothing."""

import pytest
from harness import MIB, PROGRAMS, on_vgpu, run_job

pytestmark = pytest.mark.usual_release(12)


def tune(python, folder, what):
    # Inductor tunes only what it has not cached.
    command = ["env", f"TORCHINDUCTOR_CACHE_DIR={folder}/inductor", python, PROGRAMS / "autotuned.py", what]
    return run_job(folder, *command, vgpu=on_vgpu(values=True), fresh=True).truth


def test_triton_takes_the_first_variant_that_compiles_and_the_memory_to_time_it(python, tmp_path):
    truth = tune(python, tmp_path, "triton")
    assert (truth["tried"], truth["chosen"]) == ([16, 32], 32)
    # The data, its copy, and the buffer that clears the cache.
    assert truth["max_allocated"] == (64 + 64 + 256) * MIB


def test_inductor_pads_what_tensor_cores_gain_from(python, tmp_path):
    truth = tune(python, tmp_path, "padding")
    assert (truth["odd_columns"], truth["odd_rows"], truth["no_tensor_cores"]) == (True, False, False)


@pytest.mark.thorough
def test_max_autotune_times_few_kernels(python, tmp_path):
    truth = tune(python, tmp_path, "max-autotune")
    # In full it is over 100.
    assert truth["searches"] > 0 and 0 < truth["timings"] < 50
