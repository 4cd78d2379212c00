"""A run that is still packed, a size with no unit, and a launch line that replaced LD_PRELOAD."""

import bz2
import gzip
import json
import lzma
import shlex
import shutil
import sys

import pytest
from harness import LIBRARY, MEMTRACE, MIB, execute, memtrace, on_vgpu, record, report

OTHER = "libm.so.6"


@pytest.fixture(scope="module")
def good(allocate, tmp_path_factory):
    return record(tmp_path_factory.mktemp("good"), allocate, MIB).run


def refusal(*arguments, **options):
    result = memtrace(*arguments, status=2, **options)
    assert result.stdout == ""
    (message,) = result.stderr.splitlines()
    return message


def follow_advice(message, folder):
    assert "still packed" in message
    execute("sh", "-c", message.rpartition(": ")[2], cwd=folder)


@pytest.mark.parametrize("kind", ["tar", "gztar", "xztar", "bztar", "zip"])
def test_an_archive_is_known_by_its_content(kind, good, tmp_path):
    archive = shutil.make_archive(tmp_path / "my run", kind, good.parent, good.name)
    assert "still packed" in refusal("report", tmp_path / "my run")
    assert "still packed" in refusal("report", tmp_path)
    renamed = shutil.copy(archive, tmp_path / "download")
    for command in (["report"], ["check"], ["diff", good], ["export", "--format", "folded", "-o", "-"]):
        assert "still packed" in refusal(*command, renamed)
    if kind in ("tar", "gztar"):
        follow_advice(refusal("report", archive), tmp_path)
        assert report(tmp_path / good.name) == report(good)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("gzip", gzip.compress),
        ("xz", lzma.compress),
        ("bzip2", bz2.compress),
        ("zstd", lambda trace: b"\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00"),  # an empty frame
    ],
)
def test_a_folder_of_compressed_traces(name, pack, good, tmp_path):
    (trace,) = good.iterdir()
    packed = tmp_path / f"{trace.name}.z"
    packed.write_bytes(pack(trace.read_bytes()))
    for run in (tmp_path, packed):
        assert f"still packed ({name})" in refusal("report", run)
    shutil.copy(trace, tmp_path / "other.mtrace")
    assert "still packed" in refusal("check", tmp_path), "one rank of two is packed"
    if name == "gzip":
        follow_advice(refusal("report", tmp_path), tmp_path)
        assert len(report(tmp_path)["gpus"]) == 2


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("vgpu --gpu a10 --memory 24 -- true", "24GiB"),
        ("fit --gpu a10 --memory 81920 -- true", "81920MiB"),
        ("check out --max-peak 0.5", "0.5GiB"),
        ("run --max-size 500 -- true", "500MiB"),
    ],
)
def test_a_size_with_no_unit(line, cure, tmp_path):
    message = refusal(*line.split(), cwd=tmp_path)
    assert "has no unit" in message and cure in message


PRINT = f"{sys.executable} -c 'print(6 * 7); exit(3)'"
STARTS_PYTHON = "import os, subprocess, sys; line = [sys.executable, '-c', 'print(6 * 7); exit(3)']; "
LOSSES = {
    "bash": ["bash", "-c", f"LD_PRELOAD={OTHER} {PRINT}"],
    "export": ["sh", "-c", f"export LD_PRELOAD={OTHER}; ls > /dev/null; {PRINT}; exit $?"],
    "unset": ["bash", "-c", f"unset LD_PRELOAD; nohup {PRINT}"],
    "env": ["env", "-i", *shlex.split(PRINT)],
    "captured": ["bash", "-c", f"said=$(LD_PRELOAD= {PRINT} 2>&1); echo $said; exit 3"],
    "subprocess": [sys.executable, "-c", STARTS_PYTHON + "exit(subprocess.call(line, env={}))"],
    "posix_spawn": [
        sys.executable,
        "-c",
        STARTS_PYTHON + "os.posix_spawn(line[0], line, {}); os.wait(); exit(3)",
    ],
    "system": [
        sys.executable,
        "-c",
        f"import os; del os.environ['LD_PRELOAD']; os.system({PRINT!r}); exit(3)",
    ],
}


@pytest.mark.parametrize("how", LOSSES)
@pytest.mark.parametrize(
    ("wrapper", "effect"),
    [
        ([MEMTRACE, "run", "-o", "run", "--"], "is not recorded."),
        (on_vgpu(), "has no virtual GPU."),
        ([*on_vgpu(), MEMTRACE, "run", "-o", "run", "--"], "is not recorded and has no virtual GPU."),
    ],
    ids=["run", "vgpu", "both"],
)
def test_a_lost_preload_is_said_once_and_the_job_goes_on(wrapper, effect, how, tmp_path):
    result = execute(*wrapper, *LOSSES[how], cwd=tmp_path, status=3)
    assert result.stdout == "42\n"
    (said,) = [line for line in result.stderr.splitlines() if "LD_PRELOAD" in line]
    assert effect in said
    if "run" in wrapper:
        assert "LD_PRELOAD" in refusal("report", tmp_path / "run")


def test_a_lost_preload_under_plain_preloading(allocate, tmp_path):
    result = execute("sh", "-c", f"LD_PRELOAD={OTHER} nice {allocate}", cwd=tmp_path, LD_PRELOAD=LIBRARY)
    assert "replaced LD_PRELOAD, so nice is not recorded" in result.stderr


def test_fit_names_a_lost_preload(tmp_path):
    result = memtrace("fit", "--gpu", "a10", "--json", "--", *LOSSES["bash"], cwd=tmp_path, status=2)
    assert "LD_PRELOAD" in json.loads(result.stdout)["failure"]


def test_check_does_not_pass_what_ran_before_the_preload_was_lost(allocate, tmp_path):
    run = record(tmp_path, "sh", "-c", f"{allocate} 4096; LD_PRELOAD={OTHER} {allocate}").run
    assert "LD_PRELOAD" in memtrace("check", run, status=2).stderr


def test_adding_to_the_preload_or_running_a_tool_without_it_is_no_mistake(allocate, tmp_path):
    finds_library = f"{sys.executable} -c 'import ctypes.util; ctypes.util.find_library(\"m\")'"
    line = f'env -i ls; LD_PRELOAD= date; {finds_library}; LD_PRELOAD="$LD_PRELOAD:{OTHER}" {allocate} 4096'
    run = record(tmp_path, "bash", "-c", line)
    assert run.warnings == []
    memtrace("check", run.run)
