"""Jobs in which several threads use PyTorch at once. Each ends at its peak, with all that it has still live.

Usage: threaded.py STEPS CASE:THREADS...
"""

import os
import sys
import threading

import torch
import truth
from torch import nn

WIDTH = 256


def build():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)).cuda()


def backward(model):
    model(torch.ones(64, WIDTH).cuda()).sum().backward()


def train(model, optimizer, steps):
    """Leaves the last step's gradients."""
    for _ in range(steps):
        optimizer.zero_grad()
        backward(model)
        optimizer.step()


def run_together(*tasks):
    threads = [threading.Thread(target=task[0], args=task[1:]) for task in tasks]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def with_optimizers(count):
    models = [build() for _ in range(count)]
    return models, [torch.optim.AdamW(model.parameters()) for model in models]


def beside(disturb, models, optimizers, steps):
    """The first model trains while another thread does something over and over."""
    is_done = threading.Event()

    def repeat():
        while not is_done.is_set():
            disturb()

    thread = threading.Thread(target=repeat)
    thread.start()
    train(models[0], optimizers[0], steps)
    is_done.set()
    thread.join()
    return models, optimizers


def own_models(threads, steps):
    models, optimizers = with_optimizers(threads)
    run_together(*[(train, *pair, steps) for pair in zip(models, optimizers)])
    return models, optimizers


def shared_model(threads, steps):
    (model,), (optimizer,) = with_optimizers(1)
    for _ in range(steps):
        optimizer.zero_grad()
        run_together(*[(backward, model)] * threads)
        optimizer.step()
    return [model], [optimizer]


def evaluation(_, steps):
    models, optimizers = with_optimizers(1)
    return beside(torch.no_grad()(lambda: models[0](torch.ones(8, WIDTH).cuda())), models, optimizers, steps)


def dropping_gradients(_, steps):
    """As a parameter server does, with no backward pass."""
    models, optimizers = with_optimizers(2)

    def drop():
        for weight in models[1].parameters():
            weight.grad = torch.empty_like(weight)
            weight.grad = None

    return beside(drop, models, optimizers, steps)


def data_parallel(_, steps):
    (model,), (optimizer,) = with_optimizers(1)
    train(nn.DataParallel(model), optimizer, steps)
    return [model], [optimizer]


def run_case(case, threads, steps):
    models, optimizers = globals()[case](threads, steps)
    peak = torch.empty(1 << 28, device="cuda")
    weights = [weight for model in models for weight in model.parameters()]
    states = [tensor for each in optimizers for state in each.state.values() for tensor in state.values()]
    truth.write(
        pid=os.getpid(),
        case=case,
        weights_trainable=truth.size(weights),
        gradients=truth.size(weight.grad for weight in weights if weight.grad is not None),
        optimizer_state=truth.size(states),
    )
    del peak


def main(steps, *trials):
    """Each trial is a fork, to save the import."""
    import torch._dynamo  # noqa: F401  The first optimizer would import it.

    sys.setswitchinterval(1e-4)
    for trial in trials:
        case, threads = trial.split(":")
        if not (child := os.fork()):
            truth.renew_autograd()
            run_case(case, int(threads), int(steps))
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


main(*sys.argv[1:])
