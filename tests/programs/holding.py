"""Jobs that keep tensors alive in known ways. The argument names one."""

import collections
import ctypes
import functools
import gc
import sys
import threading
import weakref

import torch
import truth
from torch import nn

MIB = 1 << 20


def mib(count):
    return torch.empty(count * MIB, dtype=torch.uint8, device="cuda")


def train(steps=3, each_step=lambda step: None):
    model = nn.Sequential(*(nn.Linear(2048, 2048, bias=False, device="cuda") for _ in range(3)))
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(steps):
        model(torch.ones(64, 2048, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        each_step(step)


class Plain:
    pass


class Slotted:
    __slots__ = ("slot",)


@functools.cache
def load(size):
    return mib(size)


def closing_over(captured):
    return lambda: captured


def fail():
    local = mib(36)  # noqa: F841
    raise ValueError


def every_way():
    """Each size is its own, and tells the holders apart."""
    gc.disable()
    box, slotted, ring = Plain(), Slotted(), Plain()
    box.inner, slotted.slot = mib(22), mib(24)
    ring.itself, ring.data = ring, mib(34)
    load(30)
    try:
        fail()
    except ValueError as caught:
        error = caught
    leaf = torch.ones(1, device="cuda", requires_grad=True)
    globals().update(
        plain=mib(20),
        box=box,
        slotted=slotted,
        listed=[mib(12), mib(14)],
        queue=collections.deque([(mib(28),)]),
        closure=closing_over(mib(32)),
        error=error,
        loss=(leaf.expand(38 * MIB // 4) + 1).sin().sum(),
        capsule=torch.utils.dlpack.to_dlpack(mib(40)),
        answers={"hush_my_prompt": mib(20), "hush hush": mib(22)},
    )
    box.__dict__["hush, another prompt"] = mib(44)
    del error, box, slotted, ring  # The traceback has this frame too.


def leak():
    history = []
    train(12, lambda step: history.append(mib(2)))


def lifetimes():
    """Writes down all that a search might disturb."""
    gc.disable()
    deaths, levels, ring = [], [], Plain()
    ring.itself, ring.data = ring, mib(32)
    weakref.finalize(ring.data, deaths.append, "cycle")
    del ring
    weight = torch.ones(8 * MIB, device="cuda", requires_grad=True)
    unpacked = []
    for step in range(8):
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda x: [x], lambda x: unpacked.append(1) or x[0])
        with hooks:
            hidden = (weight * 2).sin()
        loss = hidden.exp().sum()
        weakref.finalize(hidden, deaths.append, step)
        globals()[f"kept{step}"] = mib(8)
        loss.backward()
        levels.append(
            [sys.getrefcount(hidden), getattr(hidden, "_use_count", int)(), len(unpacked), len(deaths)]
        )
        del hidden, loss
        levels.append(torch.cuda.memory_allocated())
    truth.write(deaths=deaths, levels=levels, collects=gc.isenabled())


def beside_threads():
    """Other threads change containers, frames and graphs all the while."""
    shared, is_over = {}, threading.Event()

    def churn():
        leaf = torch.ones(256, device="cuda", requires_grad=True)
        while not is_over.is_set():
            shared[len(shared) % 7, threading.get_ident()] = [leaf.sin().exp() for _ in range(3)]
            if len(shared) > 10:
                shared.clear()

    threads = [threading.Thread(target=churn) for _ in range(3)]
    for thread in threads:
        thread.start()
    history = []
    train(20, lambda step: history.append(mib(32)))
    is_over.set()
    for thread in threads:
        thread.join()


def long_chain():
    """Letting go of such a graph from its wrong end would overflow the stack."""
    leaf = torch.ones(1, device="cuda", requires_grad=True)
    total = (leaf.expand(8 * MIB) + 1).sin().sum()
    for _ in range(60_000):
        total = total + 1
    globals()["total"] = total
    train()


def stale_bytes():
    """The unused bytes of a tensor's empty name are whatever malloc left there, such as a node's address."""

    def words(address):
        return ctypes.cast(address, ctypes.POINTER(ctypes.c_size_t))

    leaf = torch.ones(1, device="cuda", requires_grad=True)
    total = globals()["total"] = (leaf.expand(8 * MIB) + 1).sin().sum()
    tensor, function = words(total._cdata), total.grad_fn
    autograd = tensor[list(tensor[:4]).index(total.untyped_storage()._cdata) + 1]
    if torch.compiled_with_cxx11_abi():  # Otherwise a string has no bytes of its own.
        assert words(autograd)[1] == autograd + 24
        words(autograd)[3], words(autograd)[4] = words(id(function))[2], 16
    del function
    train()


def large_heap():
    globals()["texts"] = [[str(n), {"n": [n]}] for n in range(1_000_000)]
    leak()


globals()[sys.argv[1]]()
truth.write() if sys.argv[1] != "lifetimes" else None
