"""Our walk of the interpreter's frames, against the interpreter's own."""

import json

import pytest
import pythons
from harness import PROGRAMS, record


@pytest.mark.parametrize("version", pythons.SUPPORTED)
def test_stacks_are_cpythons_own(version, tmp_path):
    python = pythons.find(version)
    if not python:
        pytest.skip(f"CPython {version} is not installed")
    run = record(tmp_path, python, PROGRAMS / "python_stacks.py", fresh=True)
    expected = {int(size): stack for size, stack in json.loads(run.result.stdout).items()}
    moment = run.at("peak", "--stacks")
    assert len(expected) == 32
    assert {row["bytes"]: row["python_stack"] for row in moment["sites"]} == expected
    assert moment["modules"] == [{"name": "Outer", "bytes": 201}, {"name": "Inner", "bytes": 200}]
