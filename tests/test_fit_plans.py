"""fit --plan and fit --vary."""

import pytest
from harness import MIB, ONE_PYTHON, PROGRAMS, TRAINERS, fit, memtrace, on_vgpu, report, run_job

SCRIPT = PROGRAMS / "settings.py"
GIB = 1 << 30
thorough = pytest.mark.thorough


def plan(folder, job, memory, *options):
    command = ["--memory", memory, *options, "--", ONE_PYTHON, SCRIPT, job]
    return fit(folder, "a100-80gb", *command, status=1, PYTHONPATH=TRAINERS)


def kinds_of(plan):
    return {change["kind"] for change in plan["changes"]} - {"expandable_segments"}


@pytest.mark.parametrize(
    ("job", "memory", "first"),
    [
        ("lightning", "4GiB", {"smaller_batch"}),
        pytest.param("sft_whole", "1500MiB", {"offload_optimizer"}, marks=thorough),
        pytest.param("sft_large_batch", "5GiB", {"smaller_batch"}, marks=thorough),
        pytest.param("accelerate", "4GiB", {"smaller_batch"}, marks=thorough),
        pytest.param("trainer_evaluation", "6GiB", {"reduce_logits"}, marks=thorough),
        pytest.param("dpo", "2000MiB", {"precompute"}, marks=thorough),
        pytest.param("diffusion", "3GiB", {"vae_slicing"}, marks=thorough),
    ],
)
def test_the_least_disruptive_plan_is_tried_and_fits(job, memory, first, tmp_path):
    verdict = plan(tmp_path, job, memory, "--plan")
    best = verdict["plans"][0]
    assert (kinds_of(best), best["tried"]) == (first, True)
    assert best["needs"] <= verdict["capacity"] < verdict["needs"]
    assert all(change["tried"] and change["setting"] for change in best["changes"])


def test_changes_are_combined_and_one_that_cannot_be_made_is_only_predicted(tmp_path):
    verdict = plan(tmp_path, "plain", "1700MiB", "--plan", "-o", "out")
    assert any(len(kinds_of(each)) > 1 and each["tried"] for each in verdict["plans"])
    batches = [each for each in verdict["plans"] if "smaller_batch" in kinds_of(each)]
    assert batches
    assert not any(each["tried"] for each in batches), "the script has no loader whose batch could be set"
    assert "no setting" in batches[0]["untried_because"]


def changes_of(verdict, kind):
    return [change for each in verdict["plans"] for change in each["changes"] if change["kind"] == kind]


@thorough
def test_a_tried_plan_holds_when_typed_and_leaves_the_evaluation_as_it_is(tmp_path):
    verdict = plan(tmp_path, "gpt2", "3GiB", "--plan")
    best = verdict["plans"][0]
    assert (kinds_of(best), best["tried"]) == ({"smaller_batch"}, True)
    assert not changes_of(verdict, "fused_loss"), "Liger would leave GPT-2 as it is"
    typed = [best["changes"][0]["setting"], " in the training arguments"]
    cured = fit(
        tmp_path, "a100-80gb", "--", ONE_PYTHON, SCRIPT, "gpt2", *typed, status=0, PYTHONPATH=TRAINERS
    )
    assert best["needs"] - verdict["estimated"] == pytest.approx(
        cured["needs"] - cured["estimated"], rel=0.01
    )


@thorough
def test_a_plan_says_so_when_it_cuts_the_evaluation_s_batch_too(tmp_path):
    best = plan(tmp_path, "plain_large_evaluation", "4GiB", "--plan")["plans"][0]
    assert (kinds_of(best), best["tried"]) == ({"smaller_batch"}, True)
    assert "in any evaluation too" in best["changes"][0]["text"]


@thorough
def test_fsdp_s_own_policy_is_what_is_tried(tmp_path):
    verdict = plan(tmp_path, "fsdp", "4GiB", "--world-size", "2", "--plan")
    (tried,) = [each for each in verdict["plans"] if kinds_of(each) == {"mixed_precision"}]
    command = ["--world-size", "2", "--", ONE_PYTHON, SCRIPT, "fsdp", tried["changes"][0]["setting"]]
    cured = fit(tmp_path, "a100-80gb", *command, status=0)
    assert tried["tried"]
    assert tried["needs"] - verdict["estimated"] == pytest.approx(
        cured["needs"] - cured["estimated"], rel=0.01
    )


def test_a_card_without_bfloat16_is_advised_float16(tmp_path):
    verdict = fit(tmp_path, "t4", "--memory", "4GiB", "--", ONE_PYTHON, SCRIPT, "plain", status=1)
    change = changes_of(verdict, "mixed_precision")[0]
    assert change["setting"] == 'torch.autocast("cuda", torch.float16)'
    assert "GradScaler" in change["text"]


@thorough
def test_a_model_from_a_config_must_be_saved_before_it_can_be_quantized(tmp_path):
    change = changes_of(plan(tmp_path, "gpt2_inference", "450MiB"), "4_bit_weights")[0]
    assert "save_pretrained" in change["text"]


def test_without_plan_it_still_gives_a_way_forward_or_the_reason_for_none(tmp_path):
    verdict = plan(tmp_path, "plain_small_batch", "800MiB")
    assert verdict["plans"]
    assert not any(each["tried"] for each in verdict["plans"])
    assert any("sharding" in kinds_of(each) for each in verdict["plans"])
    source = "import torch; torch.empty(3 << 30, dtype=torch.uint8, device='cuda')"
    hopeless = fit(tmp_path, "a10", "--memory", "2GiB", "--", ONE_PYTHON, "-c", source, status=1)
    assert (hopeless["plans"], hopeless["cures"]) == ([], [])
    assert "still take 3.00 GiB" in hopeless["obstacle"]


@pytest.mark.parametrize(
    ("formula", "high", "size_of"),
    [
        ("3000 + 77 * {n}", 1000, lambda n: 3000 + 77 * n),
        ("500 + 20 * {n} + {n} * {n} / 8", 4096, lambda n: 500 + 20 * n + n * n // 8),
        ("9000 + {n}", 64, lambda n: 9000 + n),
    ],
)
def test_vary_finds_the_largest_value_in_five_runs(formula, high, size_of, allocate, tmp_path):
    command = ["sh", "-c", f'exec "$0" $((({formula}) * {MIB})) exit=$(({formula} > 23706))', allocate]
    verdict = fit(tmp_path, "rtx4090", "--vary", f"n=1..{high}", "-o", "out", "--", *command, status=0)
    room = (verdict["capacity"] - verdict["estimated"]) // MIB
    largest = max(n for n in range(1, high + 1) if size_of(n) + size_of(n) % 2 <= room)
    vary = verdict["vary"]
    assert (vary["name"], vary["largest"]) == ("n", largest)
    assert len(vary["runs"]) <= 5
    assert all(run["fits"] == (run["value"] <= largest) for run in vary["runs"])
    assert report(tmp_path / "out")["gpus"][0]["max_allocated"] == size_of(largest) * MIB


TRAINING = """
import sys, torch
model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024, device="cuda") for _ in range(8)))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    model(torch.ones(int(sys.argv[1]), 4096, 1024, device="cuda")).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def test_vary_is_exact_under_the_real_allocator(tmp_path):
    words = [
        "--gpu",
        "a10",
        "--memory",
        "4GiB",
        "--vary",
        "batch=1..64",
        "--",
        ONE_PYTHON,
        "-c",
        TRAINING,
        "{batch}",
    ]
    result = memtrace("fit", *words, TMPDIR=tmp_path)
    largest = int(result.stdout.splitlines()[0].rstrip(".").split()[-1])
    assert result.stderr.count("memtrace: trying batch=") <= 5
    for batch, status in (largest, 0), (largest + 1, 1):
        run_job(
            tmp_path,
            ONE_PYTHON,
            "-c",
            TRAINING,
            batch,
            vgpu=on_vgpu("a10", "--memory", "4GiB"),
            status=status,
        )


@pytest.mark.parametrize(
    ("most", "status", "words"),
    [
        (50, 0, "The largest n from 1 to 64 that fits is 23."),
        (10, 2, "n=10 fits, but there is no verdict for n=11"),
        (0, 2, "no verdict for n=1:"),
    ],
)
def test_vary_looks_below_a_value_that_the_script_refuses(most, status, words, allocate, tmp_path):
    script = f'test {{n}} -le {most} && exec "$0" $(({{n}} * {GIB})) exit=$(({{n}} > 23))'
    command = ["--vary", "n=1..64", "--", "sh", "-c", script, allocate]
    result = memtrace("fit", "--gpu", "rtx4090", *command, status=status, TMPDIR=tmp_path)
    assert words in result.stdout + result.stderr
    assert result.stderr.count("trying n=") <= (8 if most else 2)


NO_BATCHES = """
import torch
model = torch.nn.Linear(8, 8, device="cuda")
optimizer = torch.optim.AdamW(model.parameters())
for batch in torch.utils.data.DataLoader(torch.ones(10, 8), 16, drop_last=True):
    model(batch.cuda()).sum().backward()
    optimizer.step()
"""


def test_a_batch_larger_than_the_data_is_not_said_to_fit(tmp_path):
    result = memtrace("fit", "--gpu", "a10", "--", ONE_PYTHON, "-c", NO_BATCHES, status=2, TMPDIR=tmp_path)
    assert "AdamW has not stepped" in result.stderr
    assert "fewer samples than one batch" in result.stdout


def test_a_range_in_which_nothing_fits(allocate, tmp_path):
    words = ["--gpu", "a10", "--vary", "size=30..90", "--", allocate, "{size}000000000", "exit=1"]
    result = memtrace("fit", *words, status=1, TMPDIR=tmp_path)
    assert result.stdout.startswith("No size from 30 to 90 fits.")


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        *(
            (["--vary", text, "--", "echo", "{n}"], "batch=1..64")
            for text in ("n", "n=1", "n=1-8", "=1..2", "n=1..2.5", "n=-1..4")
        ),
        (["--vary", "n=9..2", "--", "echo", "{n}"], "n=2..9"),
        (["--vary", "n=1..2", "--", "echo", "{m}"], "has no {n}"),
        (["--vary", "n=1..2", "--plan", "--", "echo", "{n}"], "not both"),
    ],
)
def test_a_bad_vary_gets_one_message_with_its_cure(words, cure):
    result = memtrace("fit", "--gpu", "a10", *words, status=2)
    (message,) = result.stderr.splitlines()
    assert cure in message
    assert result.stdout == ""
