"""Jobs that waste memory, each beside its cure. Usage: wastes.py JOB [fixed]

A comment with a job's name marks the line to blame."""

import copy
import functools
import gc
import sys

import torch
import truth
from torch import nn
from torch.nn import functional as F

FIXED = sys.argv[2:] == ["fixed"]
WIDTH = 2048


def mlp(layers=6, width=WIDTH):
    def linear():
        return nn.Linear(width, width, device="cuda")  # the weights

    return nn.Sequential(*(nn.Sequential(linear(), nn.GELU()) for _ in range(layers)))


def rows(count, width=WIDTH):
    return torch.ones(count, width, device="cuda")


def train(model, loss_of, steps=5, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters())
    for step in range(steps):
        loss_of(step).backward()
        optimizer.step()
        optimizer.zero_grad()


def running_statistic():
    class Tracked(nn.Module):
        spread = 0

        def forward(self, x):
            squares = (x.detach() if FIXED else x) * 2  # running_statistic
            self.spread = 0.9 * self.spread + squares.var()
            return x

    model = nn.Sequential(mlp(), Tracked(), mlp(1))
    train(model, lambda step: model(rows(4096)).sum(), 16)


def cached_models():
    def build(name):
        return mlp().requires_grad_(False)

    load = build if FIXED else functools.cache(build)
    for name in range(6):
        load(name)(rows(64))


def earlier_model():
    first = mlp()
    train(first, lambda step, model=first: model(rows(64)).sum())
    if FIXED:
        del first
    second = mlp(8)
    train(second, lambda step: second(rows(64)).sum())


def loaded_twice():
    def load():
        return mlp().eval()

    models = [load()] * 3 if FIXED else [load() for _ in range(3)]
    with torch.no_grad():
        for model in models * 4:
            model(rows(64))


def unfrozen_backbone():
    backbone, head = mlp(12).requires_grad_(not FIXED), mlp(1)
    batch = rows(2048)
    train(head, lambda step: head(backbone(batch)).sum())


def late_zero_grad():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(5):
        loss = model(rows(2048)).sum()
        optimizer.zero_grad()
        loss.backward()  # late_zero_grad
        optimizer.step()
        if FIXED:
            optimizer.zero_grad()


def cached_casts():
    model = mlp(12)
    for _ in range(4):
        with torch.no_grad(), torch.autocast("cuda", torch.bfloat16, cache_enabled=not FIXED):
            model(rows(64))  # cached_casts


def frozen_in_float32():
    with torch.device("meta"):
        backbone = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(12))).requires_grad_(False)
    backbone.to(torch.bfloat16 if FIXED else torch.float32).to_empty(device="cuda")  # frozen_in_float32
    model = nn.Sequential(mlp(1), backbone)

    def loss_of(step):
        with torch.autocast("cuda", torch.bfloat16):
            return model(rows(64)).sum()

    train(model, loss_of)


def cast_too_late():
    torch.set_default_dtype(torch.bfloat16 if FIXED else torch.float32)
    model = mlp(12).bfloat16()
    with torch.no_grad():
        for _ in range(3):
            model(rows(8).bfloat16())


def upcast_in_layers():
    class Norm(nn.Module):
        def forward(self, x):
            wide = x if FIXED else x.float()  # upcast_in_layers
            return x * wide.var(-1, keepdim=True).to(x.dtype)

    model = nn.Sequential(mlp(1, 512).bfloat16(), *(Norm() for _ in range(12)))
    train(model, lambda step: model(rows(32768, 512).bfloat16()).sum())


def kept_layer_outputs():
    class Block(nn.Linear):
        def forward(self, x):
            x = super().forward(x)  # kept_layer_outputs
            self.seen = None if FIXED else x
            return x

    model = nn.Sequential(*(Block(512, 512, device="cuda") for _ in range(12)))
    with torch.no_grad():
        for _ in range(3):
            model(rows(32768, 512))


def named_logits():
    model = nn.Sequential(mlp(2, 256), nn.Linear(256, 16384, device="cuda"))
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(5):
        logits = model(rows(4096, 256))  # named_logits
        loss = F.cross_entropy(logits, torch.zeros(4096, dtype=torch.long, device="cuda"))
        if FIXED:
            del logits
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def summed_losses():
    model = mlp(4, 512)
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(4):
        total = 0
        for _ in range(8):
            total = total + model(rows(16384, 512)).sum()  # summed_losses
            if FIXED:
                total = total.backward() or 0
        if not FIXED:
            total.backward()
        optimizer.step()
        optimizer.zero_grad()


def mask_in_each_layer():
    def mask():
        return torch.ones(4096, 4096, device="cuda").tril()  # mask_in_each_layer

    model, shared = mlp(), mask() if FIXED else None
    for layer in model:
        layer.register_buffer("mask", shared if FIXED else mask())
    train(model, lambda step: model(rows(2048)).sum())


def one_long_batch():
    model = mlp(4, 512)
    train(model, lambda step: model(rows(65536 if step == 7 and not FIXED else 8192, 512)).sum(), 12)


def one_long_batch_in_a_long_job():
    """Most batches have 8,192 rows, but most of the even ones have 2,048."""
    model = mlp(1, 512)
    sizes = [2048, 8192, 2048, 8192, 8192, 8192] * 2800
    sizes[7] = 65536
    train(model, lambda step: model(rows(sizes[step], 512)).sum(), len(sizes))


def from_numpy():
    model = mlp(1, 512)
    scale = torch.ones(512, dtype=torch.float32 if FIXED else torch.float64).cuda()  # from_numpy
    train(model, lambda step: (model(rows(32768, 512)) * scale).sin().cos().exp().sum())


def dataset_on_gpu():
    model = mlp(2)
    data = torch.empty(65536, WIDTH, device="cpu" if FIXED else "cuda")  # dataset_on_gpu
    train(model, lambda step: model(data[step * 64 :][:64].cuda()).sum(), 8)


def dense_table():
    table = nn.Embedding(500_000, 128, sparse=FIXED, device="cuda")  # dense_table
    train(table, lambda step: table(torch.zeros(64, dtype=torch.long, device="cuda")).sum())


def joined_parts():
    model, parts = mlp(1), []
    whole = rows(40 * 1024) if FIXED else None
    with torch.no_grad():
        for start in range(0, 40 * 1024, 1024):
            parts.append(model(rows(1024)))  # joined_parts
            if FIXED:
                whole[start : start + 1024] = parts.pop()
        whole = whole if FIXED else torch.cat(parts)


def pairwise_differences():
    points = rows(1024, 128)
    for _ in range(3):
        if FIXED:
            torch.cdist(points, points)
        else:
            (points[:, None] - points[None]).norm(dim=-1)  # pairwise_differences


def cross_attention():
    class Attend(nn.Linear):
        def forward(self, queries, keys):
            q = super().forward(queries)
            if FIXED:
                return F.scaled_dot_product_attention(q, keys, keys)
            return (q @ keys.mT).softmax(-1) @ keys  # cross_attention

    layers, embed = nn.ModuleList(Attend(64, 64, device="cuda") for _ in range(4)), mlp(1, 64)

    def loss_of(step):
        x, keys = (embed(torch.ones(8, 16, length, 64, device="cuda")) for length in (512, 2048))
        for layer in layers:
            x = layer(x, keys)
        return x.sum()

    train(nn.ModuleList([embed, layers]), loss_of)


def whole_batch():
    model = nn.Sequential(nn.Linear(64, 4096), nn.GELU(), nn.Linear(4096, 4096), nn.Linear(4096, 64)).cuda()
    inputs = rows(32768, 64)
    with torch.no_grad():
        for part in inputs.chunk(8 if FIXED else 1) * 3:
            model(part)  # whole_batch


def causal_model(words=1000):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 512, "intermediate_size": 512, "num_hidden_layers": 16, "num_attention_heads": 8}
    with torch.device("cuda"):
        return LlamaForCausalLM(LlamaConfig(vocab_size=words, **sizes)).eval()


@torch.no_grad()
def scoring_with_cache():
    model, tokens = causal_model(), torch.ones(8, 1024, dtype=torch.long, device="cuda")
    for _ in range(3):
        model(tokens, use_cache=not FIXED)  # scoring_with_cache


@torch.no_grad()
def all_logits():
    model, tokens = causal_model(128_000), torch.ones(2, 2048, dtype=torch.long, device="cuda")
    for _ in range(3):
        model(tokens, use_cache=False, logits_to_keep=int(FIXED))  # all_logits


def retry_in_handler():
    """For a card of 4 GiB."""
    model = mlp()

    def attempt(size):
        try:
            return train(model, lambda step: model(rows(size)).sum(), 2)
        except torch.OutOfMemoryError:
            if not FIXED:
                return attempt(size // 2) if size > 16384 else sys.exit(1)
        gc.collect()
        return attempt(size // 2)

    attempt(49152)


def validation_with_gradients():
    model = nn.Sequential(nn.Linear(784, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()).cuda()
    for _ in range(3):
        train(model, lambda step: model(rows(1024, 784)).sum())
        total = 0
        with torch.set_grad_enabled(not FIXED):
            for _ in range(24):
                total += model(rows(4096, 784)).sum()  # validation_with_gradients
        del total


def carried_state():
    cell, state = nn.GRUCell(512, 1024, device="cuda"), rows(256, 1024)
    optimizer = torch.optim.SGD(cell.parameters(), fused=True)
    for _ in range(8):
        for _ in range(16):
            state = cell(rows(256, 512), state)  # carried_state
        state.sum().backward(retain_graph=True)
        optimizer.step()
        optimizer.zero_grad()
        state = state.detach() if FIXED else state


def hook_at_each_step():
    model = mlp(2)

    def loss_of(step):
        seen = []
        handle = model[0].register_forward_hook(lambda module, inputs, output: seen.append(output.detach()))
        loss = model(rows(4096)).sum()  # hook_at_each_step
        if FIXED:
            handle.remove()
        return loss

    train(model, loss_of, 12)


def hooks_that_overwrite():
    model = mlp(2)

    def loss_of(step):
        seen = model.latest = {}

        def keep(module, inputs, output):
            seen["last"] = output.detach() * 2  # the copy

        handle = model[0].register_forward_hook(keep)
        loss = model(rows(4096)).sum()
        if FIXED:
            handle.remove()
        return loss

    train(model, loss_of, 12)


def unrolled_cell():
    cell = nn.GRUCell(64, 1024, device="cuda")

    def loss_of(step):
        state = rows(1024, 1024)
        for _ in range(16):
            state = cell(rows(1024, 64), state)
        return state.sum()

    train(cell, loss_of, 3)


def acting_with_gradients():
    model = mlp()

    def act(count):
        return model(rows(count))

    def loss_of(step):
        act(8192).argmax()  # the acting
        return act(64).sum()

    train(model, loss_of)


def two_meters():
    model, large, small = mlp(1), [], []

    def update(meter, values):
        meter.append(values.abs().mean() if FIXED else values.abs())  # two_meters

    train(
        model, lambda step: update(large, rows(2048)) or update(small, rows(512)) or model(rows(64)).sum(), 12
    )


def leak_beside_a_gan():
    generator, critic, kept = mlp(4), mlp(1), []
    optimizers = [torch.optim.Adam(model.parameters()) for model in (critic, generator)]
    for _ in range(8):
        kept.append(rows(512))
        fake = generator(rows(64))
        for optimizer, sample in zip(optimizers, (fake.detach(), fake)):
            optimizer.zero_grad()
            critic(sample).sum().backward()
            optimizer.step()


def kept_by_a_trainer():
    class Trainer:
        def __init__(self):
            self.model, self.history, self.callbacks = mlp(2), [], [self.loss_of]  # A cycle.

        def loss_of(self, step):
            output = self.model(rows(256))
            self.history.append(output.detach())
            if FIXED:
                self.history.clear()
            return output.sum()

    trainer = Trainer()
    train(trainer.model, trainer.loss_of, 60)


def kept_by_each_evaluation():
    model = mlp(1)
    model.results = []
    for _ in range(6):
        train(model.train(), lambda step: model(rows(64)).sum(), 2)
        with torch.no_grad():
            for _ in range(10):
                model.results.append(model.eval()(rows(1024)))
        if FIXED:
            model.results.clear()


def averaged_copy():
    model = mlp()
    average = copy.deepcopy(model)

    def loss_of(step):
        with torch.no_grad():
            wanted = average(rows(64))
        return (model(rows(64)) - wanted).sum()

    train(model, loss_of)


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]]()
    finally:
        truth.write()
