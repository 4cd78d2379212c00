"""Jobs of each framework, into which a test types the setting that memtrace printed.

Usage: settings.py JOB [SETTING PLACE]. The place is the rest of the advice, and says where the setting goes.
"""

import json
import os
import re
import sys

import torch
import truth
from torch import nn
from torch.utils.data import DataLoader

SETTING, PLACE = [*sys.argv[2:], "", ""][:2]
BATCH = int(re.search(r"batch_size=(\d+) in the DataLoader|$", PLACE)[1] or 8)
LENGTH, STEPS = 1024, 3


def names():
    import bitsandbytes
    import peft
    from transformers import BitsAndBytesConfig

    own = {"torch": torch, "bitsandbytes": bitsandbytes, "BitsAndBytesConfig": BitsAndBytesConfig}
    return own | {name: getattr(peft, name) for name in ("LoraConfig", "get_peft_model")}


def typed(*places):
    """The setting as keyword arguments, if it goes in one of those places."""
    return (
        eval(f"dict({SETTING})", names()) if any(PLACE.startswith(f" in {each}") for each in places) else {}
    )


def with_statement_typed(**variables):
    if re.match(r"(model|vae)(\.| = get)", SETTING) and re.match(r"\w+", SETTING)[0] in variables:
        variables |= names()
        exec(SETTING, variables)
    return variables["model"]


def save_llama(dtype):
    """With holes for weights."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {
        "hidden_size": 1024,
        "intermediate_size": 4096,
        "num_hidden_layers": 8,
        "num_attention_heads": 16,
    }
    config = LlamaConfig(vocab_size=32000, pad_token_id=0, use_cache=False, **sizes)
    config.save_pretrained("llama")
    index, end = {"__metadata__": {"format": "pt"}}, 0
    with torch.device("meta"):
        for name, weight in LlamaForCausalLM(config).state_dict().items():
            index[name] = {
                "dtype": "BF16",
                "shape": weight.shape,
                "data_offsets": [end, end := end + 2 * weight.numel()],
            }
    header = json.dumps(index).encode()
    header += b" " * (-len(header) % 8)
    with open("llama/model.safetensors", "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
    os.truncate("llama/model.safetensors", 8 + len(header) + end)
    return load_llama(dtype)


def load_llama(dtype=torch.bfloat16):
    from transformers import AutoModelForCausalLM

    if "AutoLiger" in SETTING:
        from liger_kernel.transformers import AutoLigerKernelForCausalLM as AutoModelForCausalLM
    options = {"dtype": dtype, "device_map": {"": 0}} | typed("from_pretrained")
    return AutoModelForCausalLM.from_pretrained("llama", **options)


def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({"<pad>": 0, "</s>": 1, "a": 2, "b": 3}, "a"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="</s>")


def arguments(batch, **others):
    usual = {"output_dir": "out", "report_to": "none", "disable_tqdm": True, "save_strategy": "no"}
    own = {"per_device_train_batch_size": batch, "max_steps": STEPS}
    return usual | own | others | typed("the training arguments", "SFTConfig", "DPOConfig")


def texts(count=64):
    return [dict.fromkeys(("input_ids", "labels"), torch.full((LENGTH,), 2))] * count


def trainer(batch=8, dtype=torch.float32, **others):
    from transformers import Trainer, TrainingArguments

    model = with_statement_typed(model=save_llama(dtype))
    evaluation = (
        {"eval_dataset": texts(64), "compute_metrics": lambda outputs: {}} if others.get("eval_steps") else {}
    )
    config = TrainingArguments(**arguments(batch, **others))
    Trainer(model, config, train_dataset=texts(), **evaluation, **typed("the trainer")).train()


def trainer_small_batch():
    trainer(1, gradient_checkpointing=True, bf16=True, optim="adamw_torch")


def trainer_logits():
    trainer(16, torch.bfloat16, gradient_checkpointing=True)


def trainer_evaluation():
    trainer(1, torch.bfloat16, eval_strategy="steps", eval_steps=2)


def gpt2(batch=12, evaluation_batch=16, wrap=lambda model: model):
    """From a config. Liger has nothing for this family."""
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    model = with_statement_typed(
        model=GPT2LMHeadModel(GPT2Config(n_layer=8, n_embd=256, n_head=4, vocab_size=16384))
    )
    evaluation = {"eval_strategy": "steps", "eval_steps": 2, "per_device_eval_batch_size": evaluation_batch}
    config = TrainingArguments(**arguments(batch, **evaluation))
    Trainer(wrap(model), config, train_dataset=texts(), eval_dataset=texts(evaluation_batch)).train()


def gpt2_wrapped():
    class Wrapper(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.body = model.transformer

        def forward(self, input_ids, labels):
            return {"loss": self.body(input_ids).last_hidden_state.sum()}

    gpt2(wrap=Wrapper)


def gpt2_inference():
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config()).cuda().eval()
    with torch.no_grad():
        for _ in range(STEPS):
            model(torch.full((1, 16), 2, device="cuda"))


def frozen_encoder():
    encoder, tokens = save_llama(torch.float32).model, torch.full((8, LENGTH), 2, device="cuda")
    encoder.requires_grad_(False)
    loop(mlp(), lambda model: model(encoder(tokens).last_hidden_state).sum())


def sft(batch=8, adapts=True):
    from datasets import Dataset
    from peft import LoraConfig
    from trl import SFTConfig, SFTTrainer

    data = Dataset.from_dict({"input_ids": [[2] * LENGTH] * 256})
    adapter = (
        {"peft_config": LoraConfig(r=16, target_modules="all-linear")} if adapts else typed("the trainer")
    )
    config = SFTConfig(**arguments(batch, max_length=LENGTH))
    SFTTrainer(
        save_llama(torch.bfloat16), config, train_dataset=data, processing_class=tokenizer(), **adapter
    ).train()


def sft_large_batch():
    sft(64)


def sft_small_batch():
    sft(1)


def sft_whole():
    sft(1, adapts=False)


def dpo():
    from datasets import Dataset
    from trl import DPOConfig, DPOTrainer

    data = Dataset.from_dict(
        {"prompt": ["a " * 8] * 8, "chosen": [" a" * 56] * 8, "rejected": [" b" * 56] * 8}
    )
    model = save_llama(torch.bfloat16)
    reference = None if "no ref_model" in PLACE else load_llama()
    DPOTrainer(
        model, reference, DPOConfig(**arguments(2)), train_dataset=data, processing_class=tokenizer()
    ).train()


def loop(model, loss_of, wrap=None):
    model = with_statement_typed(model=model)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    if SETTING.startswith("bitsandbytes"):
        optimizer = eval(SETTING, names(), {"model": model})
    for _ in range(STEPS):
        with eval(SETTING) if "around the forward" in PLACE else torch.enable_grad():
            loss = loss_of(model)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def transformers_model():
    tokens = torch.full((8, LENGTH), 2, device="cuda")
    loop(save_llama(torch.bfloat16).train(), lambda model: model(tokens, labels=tokens).loss)


def compiled_layers():
    tokens, model = torch.full((8, LENGTH), 2, device="cuda"), save_llama(torch.bfloat16).train().model
    for layer in model.layers:
        layer.compile()
    loop(model, lambda model: model(tokens).last_hidden_state.sum())
    return model  # Compiled layers would outlive it, and be renamed as models of their own.


def compiled_model():
    tokens, model = torch.full((8, LENGTH), 2, device="cuda"), save_llama(torch.bfloat16).train().model
    compiled = torch.compile(model)
    loop(model, lambda model: compiled(tokens).last_hidden_state.sum())


def timm_model():
    import timm

    with torch.device("cuda"):
        model = timm.create_model("resnet50").to(memory_format=torch.channels_last)
    images = torch.ones(128, 3, 224, 224, device="cuda")
    loop(model, lambda model: model(images).float().sum())


def diffusion():
    from diffusers import AutoencoderKL, UNet2DModel

    with torch.device("cuda"):
        blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
        vae = AutoencoderKL(block_out_channels=(128, 128, 128, 128), **blocks).requires_grad_(False)
        unet = UNet2DModel(in_channels=4, out_channels=4, block_out_channels=(32, 32, 64, 64))
    with_statement_typed(model=unet, vae=vae)
    images = torch.ones(8, 3, 512, 512, device="cuda")
    loop(unet, lambda model: model(vae.encode(images).latent_dist.sample(), 1).sample.sum())


def unet():
    from diffusers import UNet2DModel

    with torch.device("cuda"):
        model = UNet2DModel(block_out_channels=(64, 64, 128, 128))
    loop(model, lambda model: model(torch.ones(16, 3, 128, 128, device="cuda"), 1).sample.sum())


def mlp(width=1024):
    def block():
        return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    with torch.device("cuda"):
        return nn.Sequential(*(block() for _ in range(8)))


def sequences():
    return DataLoader(torch.ones(1, 2048, 1024).expand(64, -1, -1), BATCH)


def plain():
    loop(mlp(), lambda model: model(torch.ones(8, 2048, 1024, device="cuda")).float().sum())


def plain_large_evaluation():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters())
    for batch in sequences():
        model(batch.cuda()).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        for batch in DataLoader(sequences().dataset, 64):
            model(batch.cuda())


def plain_small_batch():
    loop(mlp(), lambda model: model(torch.ones(2, 64, 1024, device="cuda")).sum())


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = mlp()

        def training_step(self, batch):
            return self.layers(batch).float().sum()

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    lightning.Trainer(max_steps=STEPS, **quiet, **typed("the Trainer")).fit(Module(), sequences())


def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(**typed("the Accelerator")), mlp()
    model, optimizer, batches = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), sequences())
    for batch in batches:
        with accelerator.accumulate(model):
            accelerator.backward(model(batch).sum())
            optimizer.step()
            optimizer.zero_grad()


def deepspeed():
    import deepspeed

    config = {
        "train_micro_batch_size_per_gpu": 8,
        "zero_optimization": {"stage": 1, "reduce_bucket_size": 1 << 20},
    }
    config |= json.loads(f"{{{SETTING}}}")
    model = mlp()
    engine, *_ = deepspeed.initialize(
        model=model, optimizer=torch.optim.AdamW(model.parameters()), config=config
    )
    for _ in range(STEPS * engine.gradient_accumulation_steps()):
        batch = torch.ones(
            engine.train_micro_batch_size_per_gpu(), 2048, 1024, device="cuda", dtype=model[0][0].weight.dtype
        )
        engine.backward(engine(batch).float().sum())
        engine.step()


def fsdp():
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl")
    model = mlp()
    for part in [*model, model]:
        fully_shard(
            part, **eval(f"dict({SETTING})", {"torch": torch, "MixedPrecisionPolicy": MixedPrecisionPolicy})
        )
    loop(model, lambda model: model(torch.ones(8, 2048, 1024, device="cuda")).float().sum())


kept = globals()[sys.argv[1]]()
truth.write() if "TRUTH" in os.environ else None
