"""Steps, phases and roles in training loops of many shapes."""

import functools

import pytest
from harness import MIB, PROGRAMS, assert_totals_equal, line_of, memtrace, on_any_gpu, on_vgpu, record, report

LOOPS = PROGRAMS / "loops.py"
TRAINING = ["data", "forward", "backward", "optimizer"]
WEIGHT, BATCH, LAYERS = 4 * MIB, 8 * MIB, 4


@pytest.fixture(scope="module")
def loop(python, tmp_path_factory):
    @functools.cache
    def run(name, status=0):
        card = (on_vgpu if "out_of_memory" in name else on_any_gpu)("a100-80gb", "--memory", "1GiB")
        recording = record(tmp_path_factory.mktemp(name), python, LOOPS, name, vgpu=card, status=status)
        assert_totals_equal(recording.gpu(), recording.truth)
        return recording

    return run


def work_in(run, step):
    return [phase for phase in run.phases(step) if phase != "other"]


def counted(run):
    gpu = run.gpu()
    return gpu["steps"], gpu["step_source"]


@pytest.mark.parametrize("name", ["plain", "accumulation", "autocast", "reentrant", "non_reentrant"])
def test_steps_phases_and_roles(loop, name):
    run, recomputes = loop(name), "reentrant" in name
    assert counted(run) == (3, "optimizer")
    assert run.gpu()["recomputed"] == recomputes
    assert work_in(run, 2) == TRAINING[:3] + ["recompute"] * recomputes + TRAINING[3:]
    assert run.phases(4) == []

    forward, backward = run.at("2:forward"), run.at("2:backward")
    assert (forward["step"], forward["phase"], backward["phase"]) == (2, "forward", "backward")
    assert forward["roles"]["activations"] == pytest.approx(run.truth["activations"], rel=0.001)
    assert forward["roles"]["inputs"] == BATCH
    assert forward["roles"]["gradients"] == (LAYERS * WEIGHT if name == "accumulation" else 0)
    assert forward["roles"]["optimizer_state"] == 2 * LAYERS * WEIGHT
    assert forward["roles"]["buffers"] == MIB
    assert forward["roles"]["other"] == 0
    assert backward["roles"]["gradients"] == LAYERS * WEIGHT


def test_the_first_batch_is_an_input_though_it_is_made_in_setup(loop):
    setup = loop("plain").at("0:setup")
    assert (setup["step"], setup["phase"]) == (0, "setup")
    assert (setup["roles"]["weights_trainable"], setup["roles"]["inputs"]) == (LAYERS * WEIGHT, BATCH)


def test_autocast_keeps_narrow_activations_beside_wide_weights(loop):
    dtypes = loop("autocast").at("2:forward")["dtypes"]
    assert dtypes["weights_trainable"] == {"float32": LAYERS * WEIGHT}
    assert dtypes["activations"]["bfloat16"] >= LAYERS * BATCH


@pytest.mark.parametrize("name", ["plain", "reentrant", "non_reentrant"])
def test_a_backward_allocation_names_the_line_that_called_backward(loop, name):
    rows = [row for row in loop(name).at("2:backward")["sites"] if row["role"] == "gradients"]
    assert [(row["site"]["file"], row["site"]["line"]) for row in rows] == [
        (str(LOOPS), line_of(LOOPS, "the backward call"))
    ]
    assert rows[0]["node"] == "MmBackward0"


@pytest.mark.parametrize("name", ["reentrant", "non_reentrant"])
def test_recomputed_tensors_are_activations_of_the_models_line(loop, name):
    moment = loop(name).at("2:recompute")
    assert moment["phase"] == "recompute"
    assert line_of(LOOPS, "self.linear(x).sin()") in [row["site"]["line"] for row in moment["sites"]]
    assert moment["roles"]["activations"] >= BATCH
    assert {row["name"]: row["bytes"] for row in moment["modules"]}["layers.0.linear"] == 3 * WEIGHT + BATCH


def test_an_evaluation_between_steps(loop):
    run = loop("evaluation")
    assert counted(run) == (4, "optimizer")
    assert ["eval" in run.phases(step) for step in (1, 2, 3, 4)] == [False, False, True, False]
    peak = run.at("peak")
    assert (peak["step"], peak["phase"]) == (3, "eval")
    assert (peak["roles"]["activations"], peak["roles"]["other"]) == (0, 0)
    assert run.at("3:forward")["roles"] == run.at("2:forward")["roles"]


def test_an_evaluation_with_no_new_batch(loop):
    run = loop("evaluation_on_one_batch")
    assert counted(run) == (4, "optimizer")
    assert ["eval" in run.phases(step) for step in (1, 2, 3, 4, 5)] == [False, False, True, False, True]
    assert run.at("3:forward")["roles"]["inputs"] == BATCH


def test_a_teacher_is_part_of_the_forward_pass(loop):
    run = loop("teacher")
    assert work_in(run, 2) == TRAINING
    names = {row["name"] for row in run.at("2:forward")["modules"]}
    assert {"layers.0.linear", "Net#2.layers.0.linear"} <= names


@pytest.mark.parametrize("name", ["two_optimizers", "closure"])
def test_a_step_is_one_update_however_it_is_called(loop, name):
    run = loop(name)
    assert counted(run) == (3, "optimizer")
    assert work_in(run, 2) == TRAINING
    assert run.at("2:optimizer")["roles"]["optimizer_state"] == 2 * LAYERS * WEIGHT


def test_without_an_optimizer_steps_are_backward_passes_or_calls(loop):
    assert counted(loop("by_hand")) == (3, "backward")
    assert counted(loop("inference")) == (100, "module")
    assert work_in(loop("inference"), 5) == ["eval"]


def test_a_model_with_no_modules_has_roles(loop):
    roles = loop("no_modules").at("2:forward")["roles"]
    assert (roles["weights_trainable"], roles["inputs"], roles["other"]) == (LAYERS * WEIGHT, BATCH, 0)
    assert roles["activations"] == pytest.approx(2 * LAYERS * BATCH, rel=0.001)


def test_roles_hold_in_steps_that_are_not_labelled(loop):
    run = loop("long_run")
    assert counted(run) == (50, "optimizer")
    for phase in ("forward", "backward", "optimizer"):
        early, late = run.at(f"2:{phase}"), run.at(f"47:{phase}")
        for view in ("roles", "modules", "tensors"):
            assert late[view] == early[view]
    assert run.at("steady")["step"] == 3


def test_a_second_model_in_one_process(loop):
    run = loop("sweep")
    for step, names in ((19, {"0.linear", "1.linear"}), (39, {f"layers.{n}.linear" for n in range(LAYERS)})):
        moment = run.at(f"{step}:backward")
        assert {row["name"] for row in moment["modules"]} - {"Net"} == names
        assert moment["roles"]["optimizer_state"] == 2 * len(names) * WEIGHT


def test_each_device_of_a_process_has_its_own_entry(python, tmp_path):
    run = record(tmp_path, python, LOOPS, "two_devices", vgpu=on_vgpu("a10", "--gpus", 2))
    first, second = report(run.run)["gpus"]
    assert_totals_equal(first, run.truth)
    assert (second["device"], second["allocations"], second["max_allocated"]) == (1, 1, BATCH)


def test_master_weights_and_a_frozen_copy(loop):
    roles = loop("master_copy").at("2:optimizer")["roles"]
    model = LAYERS * WEIGHT // 2
    assert (roles["master_weights"], roles["weights_trainable"], roles["weights_frozen"]) == (
        2 * model,
        model,
        model,
    )
    assert roles["gradients"] == 3 * model


def test_an_oom_that_kills_the_job(loop):
    run = loop("out_of_memory", status=1)
    assert "OutOfMemoryError: CUDA out of memory" in run.result.stderr
    gpu = run.gpu("--at", "oom")
    (oom,) = gpu["ooms"]
    assert (oom["request"], oom["step"], oom["phase"], oom["caught"]) == (20 * BATCH, 3, "forward", False)
    assert oom["site"]["line"] == line_of(LOOPS, "self.linear(x).sin()")
    assert gpu["steps"] == 2
    # One batch is the input; four more tensors of its size are all that fit.
    assert gpu["moment"]["roles"]["activations"] == 4 * 20 * BATCH
    assert "Out of memory in step 3, forward" in memtrace("report", run.run).stdout


def test_an_oom_under_a_reentrant_checkpoint_is_in_the_forward_phase(loop):
    moment = loop("out_of_memory_checkpointed", status=1).at("oom")
    assert (moment["step"], moment["phase"]) == (1, "forward")
    assert moment["roles"]["activations"] == 3 * 28 * BATCH


def test_an_oom_that_is_caught(loop):
    gpu = loop("out_of_memory_caught").gpu()
    assert [oom["caught"] for oom in gpu["ooms"]] == [True]
    assert gpu["steps"] == 3


def test_a_resized_tensor_has_its_shape(loop):
    largest = next(
        row for row in loop("embedding").at("2:forward")["tensors"] if row["role"] == "activations"
    )
    assert (largest["dtype"], largest["shape"]) == ("float16", [2048, 1024])


def test_a_modules_name_stays_text(loop):
    run = loop("odd_names")
    assert '</script>"\x1b[2J\n模型.linear' in [row["name"] for row in run.at("peak")["modules"]]
    text = memtrace("report", run.run).stdout
    assert '</script>"\\x1b[2J\\x0a模型.linear' in text
    assert "\x1b" not in text
