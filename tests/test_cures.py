"""Each framework's cures, typed into a job just as they are printed, give the promised peak."""

import re

import pytest
from harness import ONE_PYTHON, PROGRAMS, TRAINERS, on_vgpu, record_once

SCRIPT = PROGRAMS / "settings.py"
RANKS = {"deepspeed": 1, "fsdp": 2}

# docs/findings.md lists these as rough.
ROUGH = {
    ("trainer_logits", "fused_loss"): 0.2,
    ("trainer_evaluation", "reduce_logits"): 0.15,
    ("sft_large_batch", "offload_activations"): 0.1,
    ("plain", "offload_activations"): 0.15,
    ("deepspeed", "mixed_precision"): 0.06,
    ("compiled_layers", "checkpointing"): 0.13,
}


def run(job, *typed):
    options = {"ranks": RANKS[job]} if job in RANKS else {"imports": ("transformers.trainer", "peft")}
    card = on_vgpu("a100-80gb", "--gpus", RANKS.get(job, 1), values=True)
    return record_once(ONE_PYTHON, SCRIPT, job, *typed, vgpu=card, PYTHONPATH=TRAINERS, **options)


def advice_of(job, kind):
    found = [each for finding in run(job).findings() for each in finding["advice"] if each["kind"] == kind]
    assert found, run(job).text("--findings")
    return found[0]


def rare(*row):
    return pytest.param(*row, marks=pytest.mark.thorough)


@pytest.mark.parametrize(
    ("job", "kind", "setting", "cost"),
    [
        ("trainer", "checkpointing", "gradient_checkpointing=True", "time"),
        ("trainer", "smaller_batch", "per_device_train_batch_size=4, gradient_accumulation_steps=2", "time"),
        ("trainer", "mixed_precision", "bf16=True", "result"),
        rare("trainer_logits", "fused_loss", "use_liger_kernel=True", "nothing"),
        rare("trainer_small_batch", "8_bit_optimizer", 'optim="adamw_bnb_8bit"', "result"),
        rare("trainer_small_batch", "offload_optimizer", 'optim="paged_adamw_32bit"', "time"),
        rare("trainer_small_batch", "lora", "model = get_peft_model(", "result"),
        rare("trainer_evaluation", "reduce_logits", "preprocess_logits_for_metrics=", "result"),
        ("sft_whole", "lora", "peft_config=LoraConfig(", "result"),
        rare(
            "sft_small_batch",
            "4_bit_weights",
            "quantization_config=BitsAndBytesConfig(load_in_4bit",
            "result",
        ),
        rare(
            "sft_small_batch",
            "8_bit_weights",
            "quantization_config=BitsAndBytesConfig(load_in_8bit",
            "result",
        ),
        rare("sft_large_batch", "smaller_batch", "per_device_train_batch_size=32", "time"),
        rare("sft_large_batch", "shorter_sequence", "max_length=512", "result"),
        rare("sft_large_batch", "offload_activations", "activation_offloading=True", "time"),
        ("dpo", "precompute", "precompute_ref_log_probs=True", "time"),
        ("transformers_model", "checkpointing", "model.gradient_checkpointing_enable()", "time"),
        rare("compiled_layers", "checkpointing", "model.gradient_checkpointing_enable()", "time"),
        rare("compiled_model", "checkpointing", "model.gradient_checkpointing_enable()", "time"),
        rare("gpt2_wrapped", "checkpointing", "model.gradient_checkpointing_enable()", "time"),
        ("timm_model", "checkpointing", "model.set_grad_checkpointing()", "time"),
        ("timm_model", "mixed_precision", "torch.autocast(", "result"),
        ("diffusion", "slices", "vae.enable_slicing()", "time"),
        rare("unet", "checkpointing", "model.enable_gradient_checkpointing()", "time"),
        ("plain", "mixed_precision", "torch.autocast(", "result"),
        rare("plain", "offload_activations", "torch.autograd.graph.save_on_cpu()", "time"),
        ("plain_small_batch", "8_bit_optimizer", "bitsandbytes.optim.AdamW8bit(", "result"),
        ("plain_small_batch", "offload_optimizer", "bitsandbytes.optim.PagedAdamW32bit(", "time"),
        ("lightning", "smaller_batch", "accumulate_grad_batches=2", "time"),
        rare("lightning", "mixed_precision", 'precision="bf16-mixed"', "result"),
        ("accelerate", "smaller_batch", "gradient_accumulation_steps=2", "time"),
        rare("accelerate", "mixed_precision", 'mixed_precision="bf16"', "result"),
        rare("deepspeed", "smaller_batch", '"train_micro_batch_size_per_gpu": 4', "time"),
        rare("deepspeed", "mixed_precision", '"bf16": {"enabled": true}', "result"),
        rare("fsdp", "mixed_precision", "mp_policy=MixedPrecisionPolicy(", "result"),
    ],
)
def test_the_printed_setting_gives_the_promised_peak(job, kind, setting, cost):
    advice = advice_of(job, kind)
    assert advice["setting"].startswith(setting)
    assert advice["cost"] == cost
    place = re.search(rf"{re.escape(advice['setting'])}(.*): saves|$", advice["text"])[1] or ""
    peak, cured = (
        max(truth["max_allocated"] for truth in each.truths)
        for each in (run(job), run(job, advice["setting"], place))
    )
    assert cured < 0.95 * peak, "then doing nothing would pass"
    assert advice["peak"] == pytest.approx(cured, rel=ROUGH.get((job, kind), 0.05))


@pytest.mark.thorough
def test_a_library_s_switch_is_not_advised_for_layers_that_are_not_its_own():
    assert advice_of("frozen_encoder", "checkpointing")["text"].startswith("Checkpoint each of")


def test_offloading_says_how_much_ram_it_takes():
    weights = 8 * (2 * 4 * 1024 * 1024 + 5 * 1024)
    assert advice_of("plain_small_batch", "offload_optimizer")["ram"] == pytest.approx(8 * weights, rel=0.01)
