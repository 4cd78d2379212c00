"""Jobs whose peak comes late. Usage: late.py JOB [WORD]... Their sizes are for a card of 2 GiB."""

import itertools
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader

WORDS = sys.argv[2:]
WIDTH = 4096  # so that a layer takes 64 MiB


def mlp(layers):
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False, device="cuda") for _ in range(layers)))


def rows(count=32):
    return torch.ones(count, WIDTH, device="cuda")


def update(loss, optimizer):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def level():
    model = mlp(1)
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        update(model(rows()).sum(), optimizer)


def second_optimizer():
    generator, critic = mlp(8), mlp(1)
    slow, quick = torch.optim.Adam(generator.parameters()), torch.optim.Adam(critic.parameters())
    for step in itertools.count(1):
        update(critic(rows()).sum(), quick)
        if step % 20 == 0:
            update(critic(generator(rows())).sum(), slow)


def accumulation():
    model = mlp(8)
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        for _ in range(300):
            model(rows()).sum().backward()
        optimizer.step()


def unused_weights():
    model = mlp(4)
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        update(model[0](rows()).sum(), optimizer)


def leak():
    model, kept = mlp(1), []
    optimizer = torch.optim.SGD(model.parameters())
    while True:
        kept.append(rows(1024))
        update(model(rows()).sum(), optimizer)


class Texts(torch.utils.data.Dataset):
    """With the word `long`, one sample in the middle takes 2.5 GiB to train on."""

    def __init__(self, count=20_000):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return {"tokens": [1] * (40_000 if "long" in WORDS and index == self.count // 2 else 32)}


def collate(samples):
    return {"tokens": nn.utils.rnn.pad_sequence([torch.tensor(each["tokens"]) for each in samples], True)}


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.layer = nn.Embedding(2, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, tokens, return_loss=True):
        if not self.training and "heavy" in WORDS:
            rows(160_000)
        if self.training and "leaks" in WORDS:
            self.__dict__.setdefault("kept", []).append(rows(64))
        return {"loss": self.layer(self.embed(tokens)).sin().mean()}


def loader(count=20_000):
    return DataLoader(Texts(count), collate_fn=collate, num_workers=2 * ("workers" in WORDS))


def plain_loop():
    model = Reader().cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(100):
        for batch in loader():
            update(model.train()(batch["tokens"].cuda())["loss"], optimizer)
        with torch.no_grad():
            for batch in loader(16):
                model.eval()(batch["tokens"].cuda())
        torch.save([model.state_dict(), optimizer.state_dict()], "last.pt")
        model.load_state_dict(torch.load("last.pt")[0])


def counted_batches():
    """It counts on each loader's whole length, and runs out only at the end."""
    model = Reader().cuda()
    optimizer, batches = torch.optim.SGD(model.parameters()), iter(loader(400))
    for _ in range(400):
        update(model(next(batches)["tokens"].cuda())["loss"], optimizer)
        time.sleep(0.01)
    with torch.no_grad():
        scores = [
            model(batch["tokens"].cuda())["loss"].item() + (time.sleep(0.01) or 0) for batch in loader(400)
        ]
    rows(400 * len(scores))


def trainer():
    from transformers import Trainer, TrainingArguments

    often = {"eval_strategy": "steps", "eval_steps": 5000, "save_steps": 5000, "load_best_model_at_end": True}
    batches = {
        "per_device_train_batch_size": 1,
        "per_device_eval_batch_size": 1,
        "remove_unused_columns": False,
    }
    arguments = TrainingArguments(
        "out", max_steps=10_000, report_to="none", disable_tqdm=True, **often, **batches
    )
    Trainer(Reader(), arguments, collate, Texts(), Texts(16)).train()


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.reader = Reader()

        def training_step(self, batch):
            return self.reader(**batch)["loss"]

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    quiet = {"logger": False, "enable_progress_bar": False, "num_sanity_val_steps": 0}
    lightning.Trainer(max_epochs=10, check_val_every_n_epoch=5, **quiet).fit(Module(), loader(), loader(16))


def generation():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 1024, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 8}
    with torch.device("cuda"):
        model = LlamaForCausalLM(LlamaConfig(vocab_size=4096, **sizes)).eval()
    tokens = torch.ones(128, 4, dtype=torch.long, device="cuda")
    model.generate(tokens, attention_mask=tokens, max_new_tokens=int(WORDS[0]), do_sample=False)
    print(torch.cuda.max_memory_allocated(), file=sys.stderr)


def experts():
    """Each expert's scratch is as large as its share of the tokens."""
    tokens, count = int(WORDS[0]), 128
    router, layers = (
        nn.Linear(64, count).cuda(),
        nn.ModuleList(nn.Linear(64, 64) for _ in range(count)).cuda(),
    )
    x = torch.ones(tokens, 64, device="cuda")
    router.register_forward_hook(lambda module, inputs, scores: scores.topk(8).indices)
    with torch.no_grad():
        table = nn.functional.one_hot(router(x), count).permute(2, 1, 0)
        routed = 0
        for expert in (table.sum((1, 2)) > 0).nonzero().flatten().tolist():
            _, chosen = torch.where(table[expert])
            routed += len(layers[expert](x[chosen]))
            rows(16 * len(chosen))
    print("routed", routed, file=sys.stderr)


def refused_call():
    import ctypes

    rows()
    sys.exit(ctypes.CDLL(None).curandCreateGenerator(None, 0) != 0)


globals()[sys.argv[1]]()
