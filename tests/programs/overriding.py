"""Trains objects that override all that a tracer might call, and prints what ran on a foreign thread."""

import collections
import gc
import sys
import threading

import torch
import truth
from torch import nn

OWN = threading.get_ident()
foreign = collections.Counter()


def notice(name):
    if threading.get_ident() != OWN:
        foreign[name] += 1


def overriding(base, *names):
    """A subclass that notices any use of these attributes, and any look-up of another."""

    def watched(name):
        real = getattr(base, name)

        def use(self, *arguments, **options):
            notice(name)
            return real(self, *arguments, **options) if callable(real) else real.__get__(self)

        return use if callable(real) else property(use)

    return type(
        f"Own{base.__name__}", (base,), {name: watched(name) for name in ("__getattribute__", *names)}
    )


Weight = overriding(
    nn.Parameter,
    "shape",
    "numel",
    "dtype",
    "element_size",
    "data_ptr",
    "storage_offset",
    "is_cuda",
    "is_leaf",
)
Table = overriding(dict, "items", "values", "get", "__iter__")
Sequence = overriding(list, "__iter__", "__len__")
Linear = overriding(nn.Linear)
Optimizer = overriding(torch.optim.Adam)


class Wrapper(torch.Tensor):
    def __new__(cls, inner):
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)

    def __init__(self, inner):
        self.inner = inner

    def __tensor_flatten__(self):
        notice("__tensor_flatten__")
        return ["inner"], None

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        notice("__torch_function__")
        return super().__torch_function__(function, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        notice("__torch_dispatch__")
        raise NotImplementedError(function)


class Garbage:
    def __init__(self):
        self.itself = self

    def __del__(self):
        notice("__del__")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Linear(512, 512, bias=False, device="cuda")
        self.layer.weight = Weight(torch.ones(512, 512, device="cuda"))
        self.layer._parameters = Table(self.layer._parameters)
        self.register_buffer("wrapped", Wrapper(torch.ones(1024, device="cuda")))

    def forward(self, batches):
        return self.layer(batches[0])


sys.addaudithook(lambda event, _: event.startswith(("gc.", "exec", "compile", "import")) and notice(event))
model = Model()
optimizer = Optimizer(model.parameters())
optimizer.param_groups = Sequence(optimizer.param_groups)
gc.set_threshold(10)
for _ in range(3):
    Garbage()
    optimizer.zero_grad()
    model(Sequence([torch.ones(8, 512, device="cuda")])).sum().backward()
    optimizer.step()
truth.write(**truth.holdings(model, optimizer))
print(dict(foreign))
