"""%%memtrace and the reports' drawings, in a real Jupyter whose kernel does not preload the recorder."""

import json
import re
import socket
import subprocess

import pytest
from harness import CACHE, JUPYTER, ONE_PYTHON, environment, execute, on_vgpu
from jobs import wait_until

JUPYTER_COMMAND = CACHE / "jupyter/bin/jupyter"

CELLS = {
    "load": "%load_ext cuda_memtrace",
    "train": """%%memtrace
import gc, torch
model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(4)]).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    model(torch.empty(8192, 2048, device="cuda")).sum().backward()
    optimizer.step()
torch.cuda.max_memory_allocated()""",
    "output": """class Opaque(list):
    __repr__ = object.__repr__
Opaque([torch.empty(1 << 28, device="cuda")])""",
    "oom": """%%memtrace kept
def attempt():
    scratch = torch.empty(1 << 29, device="cuda")
    return torch.empty(1 << 33, device="cuda")
attempt()""",
    "before": "print(torch.cuda.memory_allocated())",
    "replace": "1/0",
    "clear": "%reset -f out\ngc.collect()\nprint(torch.cuda.memory_allocated())",
    "empty": "%%memtrace\nnames = ['<b>']",
    "silent": "%%memtrace\nlen(names);  # not shown",
    "report": "import cuda_memtrace as memtrace\nmemtrace.report('kept')",
}


def set_up(folder, cells):
    """Gives Jupyter's variables."""
    kernel = folder / "data/kernels/virtual"
    kernel.mkdir(parents=True)
    command = [*on_vgpu("t4", "--unprotected")[:5], "--", ONE_PYTHON, "-m", "ipykernel_launcher", "-f"]
    words = [*map(str, command), "{connection_file}"]
    spec = {"name": "virtual", "display_name": "virtual", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec | {"argv": words, "env": {"PYTHONPATH": JUPYTER}}))
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    listed = [blank | {"id": name, "source": CELLS[name]} for name in cells]
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": spec}, "cells": listed}
    (folder / "job.ipynb").write_text(json.dumps(notebook))
    return {"JUPYTER_DATA_DIR": folder / "data", "HOME": folder, "TMPDIR": folder}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    words = ("execute", "--allow-errors", "--inplace", "job.ipynb")
    execute(JUPYTER_COMMAND, *words, cwd=folder, **set_up(folder, CELLS))
    return {cell["id"]: cell["outputs"] for cell in json.loads((folder / "job.ipynb").read_text())["cells"]}


def shown(output, kind="text/plain"):
    return "".join(output["data"][kind])


def test_a_cell_keeps_its_value_and_gets_its_peak(outputs):
    value, answer = outputs["train"]
    assert f"Peak: {int(shown(value)) / (1 << 20):.1f} MiB" in shown(answer)
    assert "3 steps" in shown(answer) and "Cell In[2]" in shown(answer, "text/html")
    assert ["".join(output["text"]) for output in outputs["empty"]] == [
        "memtrace: this cell made no tensors.\n"
    ]


def test_a_semicolon_hides_the_value(outputs):
    assert [output["output_type"] for output in outputs["silent"]] == ["stream"]


def test_after_an_oom_it_names_what_still_holds_memory_and_the_cures_work(outputs):
    error, answer = outputs["oom"]
    assert error["ename"] == "OutOfMemoryError"
    words = " ".join(shown(answer).split())
    assert "Cell In[4], line 4 asked for 32.00 GiB" in words
    assert "larger than the whole card" in words
    assert "Still held: 2.00 GiB, by the traceback" in words
    assert "Still held: 1.00 GiB, by the notebook's outputs (Out[3])" in words
    before, after = (int("".join(outputs[cell][-1]["text"]).split()[-1]) for cell in ("before", "clear"))
    assert before - after == 3 << 30


def test_a_report_draws_itself(outputs, chromium):
    (drawing,) = outputs["report"]
    tab = chromium.new_page()
    complaints = []
    tab.on("pageerror", complaints.append)
    tab.set_content(shown(drawing, "text/html"))
    tab.frame_locator("iframe").locator("canvas").first.wait_for()
    assert "Out of memory" in tab.inner_text("pre") and not complaints
    tab.close()


@pytest.mark.thorough
def test_in_the_browser_run_all_stops_at_the_oom(tmp_path, chromium):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = set_up(tmp_path, ["load", "train", "output", "oom", "before"])
    words = ["notebook", "--allow-root", "--no-browser", f"--port={port}", "--IdentityProvider.token=test"]
    words += [
        "--ip=127.0.0.1",
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    server = subprocess.Popen([JUPYTER_COMMAND, *words], cwd=tmp_path, env=environment(**variables))
    try:
        wait_until(lambda: list(tmp_path.glob("data/runtime/jpserver-*.html")))
        tab = chromium.new_page(viewport={"width": 1280, "height": 2600})
        tab.set_default_timeout(60_000)
        tab.goto(f"http://127.0.0.1:{port}/notebooks/job.ipynb?token=test")
        tab.locator(".jp-Toolbar-kernelName").get_by_text("virtual").wait_for()
        kernels = f"http://127.0.0.1:{port}/api/kernels?token=test"
        wait_until(lambda: [each["execution_state"] for each in tab.request.get(kernels).json()] == ["idle"])
        tab.wait_for_timeout(3000)  # Until the page has heard so too, it drops what it is asked to run.
        tab.locator(".lm-MenuBar-itemLabel").get_by_text("Run", exact=True).click()
        tab.locator(".lm-Menu-item[data-command='runmenu:run-all']").click()
        tab.get_by_text(re.compile("Still held.*traceback")).wait_for()
        tab.get_by_text("Timeline, flamegraph").first.click()
        tab.frame_locator("iframe[title=memtrace]").first.locator("canvas").first.wait_for()
        tab.screenshot(path=tmp_path / "notebook.png")
        assert tab.locator(".jp-Cell").last.locator(".jp-OutputArea-output").count() == 0
    finally:
        server.terminate()
        server.wait()
