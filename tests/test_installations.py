"""PyTorch as others than PyPI lay it out."""

import pytest
from harness import CACHE, line_of, record

CONDA = CACHE / "torch-conda"

ACCUMULATES = """\
import torch
model = torch.nn.Linear(512, 512, bias=False)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    for _ in range(2):
        model(torch.ones(64, 512)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


@pytest.mark.skipif(not (CONDA / "bin/python").exists(), reason="scripts/test installs it with micromamba")
@pytest.mark.parametrize("layout", ["as installed", "source tree"])
def test_conda_forges_build(layout, tmp_path):
    """Its libc10.so is in the prefix. In the second, a link puts the package outside site-packages."""
    (package,) = {path.resolve() for path in CONDA.glob("lib/python3*/site-packages/torch")}
    (tmp_path / "tree").mkdir()
    if layout == "source tree":
        (tmp_path / "tree/torch").symlink_to(package)
    job = tmp_path / "job.py"
    job.write_text(ACCUMULATES)
    run = record(tmp_path, CONDA / "bin/python", job, vgpu=[], PYTHONPATH=tmp_path / "tree")
    assert run.warnings == []
    (cpu,) = run.report("--at", "2:optimizer")["cpus"]
    assert (cpu["steps"], cpu["step_source"]) == (3, "optimizer")
    assert cpu["moment"]["roles"]["optimizer_state"] == 2 * 4 * 512 * 512
    largest = cpu["moment"]["sites"][0]["site"]
    assert (largest["file"], largest["line"]) == (str(job), line_of(job, "optimizer.step"))
