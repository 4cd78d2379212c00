"""Each kind of waste is the first finding, with its line, its holder and a cure whose figure holds."""

import pytest
from harness import HUGGING_FACE, ONE_PYTHON, PROGRAMS, line_of, on_vgpu, record_once

SCRIPT = PROGRAMS / "wastes.py"
WITH_TRANSFORMERS = ("scoring_with_cache", "all_logits")

# A share of the old peak. A fused kernel's scratch is not predicted, nor just when a tensor is freed.
SLACK = {"cross_attention": 0.025, "validation_with_gradients": 0.025}


def run(job, *words, **options):
    if job in WITH_TRANSFORMERS:
        options |= {"imports": HUGGING_FACE, "vgpu": on_vgpu(values=True)}
    return record_once(ONE_PYTHON, SCRIPT, job, *words, **options)


def lines_of(site):
    return {site["line"], (site["user"] or {}).get("line")}


@pytest.mark.parametrize(
    ("job", "kind", "cure", "holder", "marker"),
    [
        ("running_statistic", "growth", "detach", "model.*.spread.grad_fn", None),
        ("cached_models", "growth", "drop_cache", "load", "the weights"),
        ("carried_state", "growth", "detach", "state.grad_fn", None),
        ("hook_at_each_step", "growth", "remove_hook", "model.*._forward_hooks", None),
        ("hooks_that_overwrite", "growth", "remove_hook", "model.*._forward_hooks", "the copy"),
        ("two_meters", "growth", "keep_on_cpu", "large[*]", None),
        ("validation_with_gradients", "unused_graph", "no_grad", "total.grad_fn", None),
        ("kept_by_a_trainer", "growth", "keep_on_cpu", "trainer.history[*]", ""),
        ("joined_parts", "growth", "keep_on_cpu", "parts[*]", ""),
        ("earlier_model", "idle_model", "drop_model", "first", "the weights"),
        ("loaded_twice", "duplicate_weights", "share_model", "models[*]", "the weights"),
        ("unfrozen_backbone", "unused_gradients", "freeze", "backbone", "the weights"),
        ("late_zero_grad", "stale_gradients", "zero_grad", "model", None),
        ("cached_casts", "cast_cache", "no_cast_cache", None, None),
        ("frozen_in_float32", "wide_weights", "narrow_weights", "backbone", None),
        ("cast_too_late", "wide_weights", "cast_first", None, "the weights"),
        ("kept_layer_outputs", "layer_outputs", "fewer_outputs", "model.*.seen", None),
        ("named_logits", "kept_by_name", "drop_name", "logits", None),
        ("summed_losses", "late_backward", "backward_sooner", "total.grad_fn", None),
        ("mask_in_each_layer", "repeated_buffers", "share_buffer", "model.*.mask", None),
        ("one_long_batch", "outlier_batch", "limit_length", None, ""),
        ("from_numpy", "float64", "float32", None, None),
        ("dataset_on_gpu", "large_data", "keep_on_cpu", "data", None),
        ("dense_table", "trained_table", "sparse_gradient", "table.weight", None),
        ("scoring_with_cache", "unread_kv_cache", "no_kv_cache", None, None),
        ("all_logits", "large_tensor", "last_position", None, None),
        ("pairwise_differences", "large_tensor", "no_broadcast", None, None),
        ("cross_attention", "large_tensor", "fused_attention", None, None),
    ],
)
def test_it_comes_first_and_its_cure_gives_the_promised_peak(job, kind, cure, holder, marker):
    before, after = run(job), run(job, "fixed")
    first = before.findings()[0]
    advice = first["advice"][0]
    assert (first["kind"], advice["kind"]) == (kind, cure)
    if marker != "":
        assert line_of(SCRIPT, f"# {marker or job}") in lines_of(first["site"])
    if holder:
        assert first["holder"]["path"].startswith(holder)
    peak, cured = before.truth["max_allocated"], after.truth["max_allocated"]
    assert cured < 0.9 * peak, "then doing nothing would pass"
    assert advice["peak"] == pytest.approx(cured, rel=0.05, abs=SLACK.get(job, 0.01) * peak)
    assert not any(each["alarm"] for each in after.findings())
    assert cure not in {advice["kind"] for each in after.findings(kind) for advice in each["advice"]}


@pytest.mark.thorough
def test_the_usual_step_of_a_long_job_is_not_that_of_a_cycle_in_its_batches():
    (finding,) = run("one_long_batch_in_a_long_job").findings("outlier_batch")
    assert "[65536, 512], in place of float32 [8192, 512]" in finding["text"]


def test_a_cast_for_precision_is_named_but_ranked_by_size():
    before, after = run("upcast_in_layers"), run("upcast_in_layers", "fixed")
    (finding,) = before.findings("wide_activations")
    assert finding["bytes"] == pytest.approx(12 * 32768 * 512 * 4, rel=0.1)
    assert before.findings()[0]["kind"] == "no_recompute"
    assert after.findings("wide_activations") == []


def test_inference_is_told_to_slice_its_batch_and_never_how_to_train():
    findings = run("whole_batch").findings()
    assert findings[0]["advice"][0]["kind"] == "slices"
    kinds = {advice["kind"] for finding in findings for advice in finding["advice"]}
    assert not kinds & {"checkpointing", "sharding", "8_bit_optimizer", "more_gpus"}


def test_hooks_that_replace_their_tensors_grow_by_one_a_step():
    (finding,) = run("hooks_that_overwrite").findings("growth")
    assert finding["alarm"] and finding["bytes"] == 4096 * 2048 * 4


def test_a_second_list_that_grows_is_named_in_the_cure():
    (finding,) = run("two_meters").findings("growth")
    assert "`small`" in finding["text"] and "`small`" in finding["advice"][0]["text"]


def test_a_model_is_not_idle_because_its_partner_had_the_last_turn():
    gan = run("leak_beside_a_gan")
    assert gan.findings("growth") and gan.findings("idle_model") == []


@pytest.mark.parametrize("values", [False, True])
def test_a_cell_that_repeats_an_operator_is_one_call(values):
    (finding,) = run("unrolled_cell", vgpu=on_vgpu(values=values)).findings("late_backward")
    assert "runs 16 times" in finding["text"]


def test_the_caller_that_needs_no_gradients_is_named():
    (finding,) = run("acting_with_gradients").findings("unused_graph")
    assert f"wastes.py:{line_of(SCRIPT, '# the acting')}, runs with gradients on" in finding["text"]


def test_a_cycle_that_is_garbage_only_at_exit_is_not_blamed():
    assert run("kept_by_a_trainer").findings("gc_delayed") == []


def test_a_list_that_is_emptied_after_each_evaluation_still_fills_during_one():
    before, after = run("kept_by_each_evaluation"), run("kept_by_each_evaluation", "fixed")
    advice = before.findings()[0]["advice"][0]
    assert "Empty `model.results` after each evaluation" in advice["text"]
    assert advice["peak"] == pytest.approx(after.truth["max_allocated"], rel=0.05)
    assert "after each evaluation" not in str(after.findings())


def test_a_recurrent_state_keeps_its_gradients_within_the_step():
    findings = run("carried_state").findings()
    assert "`state = state.detach()` once a step, after backward()" in findings[0]["advice"][0]["text"]
    assert "no_grad" not in {advice["kind"] for finding in findings for advice in finding["advice"]}


def test_leaked_models_are_not_to_be_sharded():
    advice = [each for finding in run("cached_models").findings() for each in finding["advice"]]
    assert "sharding" not in {each["kind"] for each in advice}


def test_a_copy_that_the_job_calls_is_not_simply_to_be_dropped():
    (finding,) = run("averaged_copy").findings("duplicate_weights")
    assert [advice["kind"] for advice in finding["advice"]] == ["precompute"]


def test_a_retry_inside_the_handler_keeps_the_failed_attempt():
    card = on_vgpu("a10", "--memory", "4GiB")
    before, after = run("retry_in_handler", vgpu=card, status=1), run("retry_in_handler", "fixed", vgpu=card)
    oom, cause = before.findings()[:2]
    assert (oom["kind"], cause["kind"], oom["holder"]["kind"]) == ("oom", "failed_attempt", "exception")
    assert [advice["kind"] for advice in oom["advice"]] == ["leave_except"]
    assert not any(finding["alarm"] for finding in after.findings())


def test_parts_that_are_joined_are_no_alarm():
    assert not any(finding["alarm"] for finding in run("joined_parts").findings())
