"""The check in scripts/lint that keeps each folder to those that it may use."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "scripts/check_includes.py"


def check(root, file, text):
    for folder in ("base", "trace", "report", "vgpu", Path(file).parent):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / file).write_text(f"/* Two\n * lines. */\n{text}\n")
    return subprocess.run([sys.executable, CHECK, file], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        (
            "interpose/runtime/a.c",
            '#include "vgpu/cards.h"',
            ":3: includes vgpu/cards.h, but interpose/runtime/ may use only",
        ),
        ("interpose/runtime/a.c", '#include "interpose/control/a.h"', ":3: includes interpose/control/a.h"),
        ("interpose/sources/cuda/a.c", '#include "interpose/sources/torch/a.h"', ":3: includes interpose/s"),
        ("interpose/control/a.c", '#include "interpose/sources/torch/a.h"', ":3: includes interpose/s"),
        (
            "base/a.h",
            "#  include <trace/reader.h>",
            ":3: includes trace/reader.h, but base/ may use only base/.",
        ),
        ("base/all/a.def", '#include "./trace/reader.h"', ":3: includes trace/reader.h"),
        ("base/a.c", '#include "../trace/reader.h"', ":3: includes ../trace/reader.h, but a path must start"),
        ("report/index/a.c", '#include "report/query/a.h"', ":3: includes report/query/a.h"),
        ("report/render/text/a.c", '#include "trace/reader.h"', ":3: includes trace/reader.h"),
        ("report/query/a.c", "mt_next_event(reader);", ":3: uses mt_next_event"),
        ("tools/a.c", 'puts("/*"); mt_next_event(reader); /* */', ":3: uses mt_next_event"),
        ("report/live/a.c", "", ": its folder is not in MAY_INCLUDE"),
    ],
)
def test_a_forbidden_use_fails(tmp_path, file, text, complaint):
    result = check(tmp_path, file, text)
    assert result.returncode == 1 and result.stderr.startswith(file + complaint)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (
            "report/render/a.c",
            '#include "trace/records.h"\n#include "report/render/b.h"\n#include <sys/mman.h>',
        ),
        ("report/index/a.c", "mt_next_event(reader);"),
        ("tools/a.c", '/* Not mt_next_event, nor\n#include "interpose/a.h" */'),
    ],
)
def test_an_allowed_use_passes(tmp_path, file, text):
    result = check(tmp_path, file, text)
    assert (result.returncode, result.stderr) == (0, "")
