"""For each seed, a fork does a random mix of what might upset a tracer. The seed decides its output.

Usage: stress.py FOLDER MEMTRACE|- SEED...   With the command's path, the jobs attach to themselves too.
Each job's streams and status go to FOLDER/SEED.out, .err and .status.
"""

import contextlib
import gc
import glob
import os
import random
import signal
import subprocess
import sys
import threading
import warnings

import torch
import torch._dynamo
import truth
from torch import nn

FOLDER, MEMTRACE, *SEEDS = sys.argv[1:]
TOO_MUCH = 1 << 40
LONGEST_JOB_SECONDS = 120


def build(device="cuda"):
    model = nn.Sequential(nn.Linear(128, 128), nn.GELU(), nn.Linear(128, 128)).to(device)
    return model, torch.optim.AdamW(model.parameters())


def train(model, optimizer, steps=3, device="cuda", create_graph=False):
    for _ in range(steps):
        loss = model(torch.ones(16, 128).to(device)).square().mean()
        loss.backward(create_graph=create_graph)
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


@contextlib.contextmanager
def meanwhile(*tasks):
    threads = [threading.Thread(target=task) for task in tasks]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join()


class Job:
    def __init__(self, seed):
        self.seed, self.chance = seed, random.Random(seed)
        torch.manual_seed(seed)
        sys.setswitchinterval(self.chance.choice([1e-5, 1e-3, 5e-3]))
        self.model, self.optimizer = build()
        self.attaching = None

    def training(self):
        """Alone, so that PyTorch's count is the same each time. The first steps make state and workspace."""
        train(self.model, self.optimizer)
        before = torch.cuda.memory_stats()["allocation.all.allocated"]
        train(self.model, self.optimizer, self.chance.randrange(1, 40))
        return torch.cuda.memory_stats()["allocation.all.allocated"] - before

    def on_cpu(self):
        return train(*build("cpu"), device="cpu")

    def threads(self):
        create_graph = self.chance.random() < 0.3
        with meanwhile(*[lambda: train(*build(), create_graph=create_graph)] * self.chance.choice([2, 4, 8])):
            train(self.model, self.optimizer)

    def evaluation(self):
        @torch.no_grad()
        def evaluate():
            for _ in range(20):
                self.model(torch.ones(4, 128).cuda())

        with meanwhile(evaluate):
            train(self.model, self.optimizer)

    def data_parallel(self):
        train(nn.DataParallel(self.model), self.optimizer, 2)

    def forks(self):
        def fork():
            if not (pid := os.fork()):
                os._exit(int(torch.ones(1000).sum()) % 256)
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

        return [fork() for _ in range(self.chance.randrange(1, 8))]

    def forks_amid_threads(self):
        with meanwhile(*[lambda: torch.ones(4096).cuda()] * 3):
            return self.forks()

    def workers(self):
        loader = torch.utils.data.DataLoader(torch.arange(8 * 1024.0).view(8, 1024), 2, num_workers=2)
        return [(train(self.model, self.optimizer, 1), batch.sum().item())[1] for batch in loader]

    def compilation(self):
        train(torch.compile(self.model, backend="aot_eager"), self.optimizer, 2)
        return dict(torch._dynamo.utils.counters["stats"])

    def oom(self):
        def in_backward():
            x = torch.ones(4, device="cuda", requires_grad=True)
            x.register_hook(lambda _: torch.empty(TOO_MUCH, device="cuda"))
            x.sum().backward()

        def catch(attempt):
            with contextlib.suppress(torch.cuda.OutOfMemoryError):
                attempt()

        attempt = self.chance.choice([in_backward, lambda: torch.empty(TOO_MUCH, device="cuda")])
        with meanwhile(lambda: catch(attempt)):
            catch(attempt)
        return torch.cuda.memory_stats()["num_ooms"]

    def new_model(self):
        self.model.cycle = [self.model]
        self.model, self.optimizer = build()
        self.chance.choice([gc.collect, gc.freeze, gc.disable, gc.enable])()
        return gc.isenabled()

    def emptied_trace(self):
        for trace in glob.glob(f"{FOLDER}/{self.seed}.run/*") if self.chance.random() < 0.3 else []:
            with contextlib.suppress(FileNotFoundError):
                os.truncate(trace, 0)

    def attach(self):
        """It goes on into what the job does next, and perhaps into its end."""
        seconds, awaits_start = self.chance.choice([0.01, 0.1, 1]), self.chance.random() < 0.7
        if MEMTRACE == "-" or (self.attaching and self.attaching.poll() is None):
            return
        words = [MEMTRACE, "attach", "--pid", os.getpid(), "--duration", seconds, "--force"]
        self.attaching = subprocess.Popen(
            [*map(str, words), "-o", f"{FOLDER}/{self.seed}.attached"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        if awaits_start:
            self.attaching.stderr.readline()

    def run(self):
        actions = [
            self.training,
            self.on_cpu,
            self.threads,
            self.threads,
            self.evaluation,
            self.data_parallel,
        ]
        actions += [
            self.forks,
            self.forks_amid_threads,
            self.workers,
            self.oom,
            self.new_model,
            self.emptied_trace,
        ]
        actions = [*actions, self.attach, self.attach] * 2 + [self.compilation]
        for action in self.chance.choices(actions, k=self.chance.randrange(3, 9)):
            print(action.__name__, action(), flush=True)
        endings = [lambda: None, lambda: sys.exit(3), lambda: os._exit(4), lambda: signal.raise_signal(15)]
        self.chance.choice([*endings, lambda: torch.empty(TOO_MUCH, device="cuda")])()


def await_turn():
    """Returns in each child, with its seed."""
    for seed in SEEDS:
        if not (child := os.fork()):
            return int(seed)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with open(f"{FOLDER}/{seed}.status", "w") as out:
            out.write(str(status))
    sys.exit()


warnings.simplefilter("ignore")
torch.set_num_threads(1)
gc.freeze()
own_seed = await_turn()
truth.renew_autograd()
signal.alarm(LONGEST_JOB_SECONDS)
os.environ["MEMTRACE_OUTPUT"] = f"{FOLDER}/{own_seed}.run"
for number, suffix in (1, "out"), (2, "err"):
    os.dup2(os.open(f"{FOLDER}/{own_seed}.{suffix}", os.O_WRONLY | os.O_CREAT), number)
Job(own_seed).run()
