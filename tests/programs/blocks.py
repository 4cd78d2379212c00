"""Uses the Python API as its argument says, and prints what it found beside PyTorch's own counters."""

import json
import os
import sys

import cuda_memtrace as memtrace
import torch


def train(model, optimizer, batch, device="cuda"):
    for _ in range(3):
        model(torch.empty(batch, 1024, device=device)).sum().backward()  # trains
        optimizer.step()
        optimizer.zero_grad()


def make(device="cuda"):
    model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(4)]).to(device)
    return model, torch.optim.AdamW(model.parameters())


def facts(run):
    report = run.report()
    return {
        "peak": report.peak,
        "counter": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.max_memory_reserved(),
        "json": report.json,
        "text": str(report),
    }


def again():
    with memtrace.record("out") as first:
        trained = make()
        train(*trained, 16384)
    found = [facts(first)]
    for folder, batch in ("out", 4096), (None, 8192):
        torch.cuda.reset_peak_memory_stats()
        with memtrace.record(folder) as run:
            train(*trained, batch)
        found.append(facts(run))
    train(*trained, 32768)
    return {
        "runs": found,
        "first": first.report().peak,
        "in_folder": memtrace.report("out").peak,
        "change": memtrace.diff(first, "out").change,
        "diff": " ".join(str(memtrace.diff(first, "out")).split()),
        "steps": run.steps(),
        "temporary": str(run.folder),
    }


def nested():
    trained = make()
    with memtrace.record() as outer:
        train(*trained, 16384)
        highest = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        with memtrace.record() as inner:
            train(*trained, 1024)
    return {"outer": outer.report().peak, "highest": highest, "inner": facts(inner)}


def on_cpu():
    with memtrace.record() as run:
        train(*make("cpu"), 64, "cpu")
    return {"cpus": run.report().json["cpus"], "used_cuda": torch.cuda.is_initialized()}


def overfill():
    return torch.empty(1 << 40, device="cuda")


def ooms():
    with memtrace.record() as caught:
        try:
            overfill()
        except torch.cuda.OutOfMemoryError:
            print("caught", file=sys.stderr)
    print(json.dumps(caught.report().json["gpus"][0]["ooms"]), flush=True)
    with memtrace.record():
        overfill()


def complaint_of(action):
    try:
        action()
    except memtrace.Error as error:
        return str(error)


def misuse():
    with open("file", "w"):
        pass
    with memtrace.record("busy") as run:
        found = [complaint_of(run.report), complaint_of(memtrace.record("busy").__enter__)]
    actions = memtrace.record("file/run").__enter__, run.__enter__, lambda: memtrace.report("nowhere")
    return [*found, *map(complaint_of, actions), os.listdir(".")]


print(json.dumps(globals()[sys.argv[1]]()))
