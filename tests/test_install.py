"""Each way of installing, outside the checkout and in a path with a space."""

import os
import re
import sys
import zipfile

import pytest
from browser import Page
from harness import EXAMPLES, MIB, ONE_PYTHON, ROOT, execute, report, unpack_fixture
from licences import check_compiled_in, check_wheel
from tmux import open_window

BUILD = ROOT / "build"


def with_cmake(folder):
    execute("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def from_deb(folder):
    execute("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder / "packages")
    (package,) = folder.glob("packages/*.deb")
    needs = execute("dpkg-deb", "--field", package, "Depends").stdout
    assert all(name in needs for name in ("libunwind8", "libdw1", "libjansson4", "libncursesw6"))
    assert "cuda" not in needs
    execute("dpkg-deb", "--extract", package, folder / "root")
    bundled = {path.name for path in folder.glob("root/**/*.so*")}
    assert bundled <= {path.name for path in BUILD.glob("lib/**/*.so*")}, "others' libraries need licences"
    return folder / "root/usr"


def with_pip(folder, what):
    execute(sys.executable, "-m", "venv", folder / "venv")
    execute(folder / "venv/bin/python", "-m", "pip", "install", what)
    return folder / "venv"


def from_wheel(folder):
    wheel = execute(ROOT / "scripts/wheel").stdout.splitlines()[-1]
    assert "-py3-none-manylinux" in wheel
    carried = " ".join(zipfile.ZipFile(wheel).namelist())
    assert all(f".libs/{name}" in carried for name in ("libunwind", "libdw", "libjansson", "libncursesw"))
    prefix = with_pip(folder, wheel)
    check_wheel(next(prefix.glob("lib/*/site-packages")))
    libraries = prefix.glob("lib/*/site-packages/cuda_memtrace/**/*.so*")
    assert not re.search(r"path: \[(.*:)?/", execute("readelf", "--dynamic", *libraries).stdout)
    return prefix


def from_git(folder):
    return with_pip(folder, f"git+{ROOT.as_uri()}")


def slow(way):
    return pytest.param(way, marks=pytest.mark.thorough)


@pytest.fixture(scope="module", params=[with_cmake, slow(from_deb), slow(from_wheel), slow(from_git)])
def prefix(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "my tools"
    folder.mkdir()
    return request.param(folder)


def test_the_printed_path_can_be_preloaded(prefix, allocate, tmp_path):
    command = prefix / "bin/memtrace"
    library = execute(command, "--preload-path", HOME=tmp_path).stdout.strip()
    assert os.path.realpath(library).startswith(str(prefix))
    job = [command, "vgpu", "--gpu", "h100", "--", allocate, MIB]
    result = execute(*job, LD_PRELOAD=library, MEMTRACE_OUTPUT=tmp_path / "run")
    assert "left out" not in result.stderr
    assert report(tmp_path / "run")["gpus"][0]["max_allocated"] == MIB
    assert (prefix / "share/man/man1/memtrace.1").exists()
    assert (prefix / "share/bash-completion/completions/memtrace").exists()


def test_it_has_the_licences_of_what_is_compiled_in(prefix):
    check_compiled_in(prefix)


def test_the_live_view_finds_its_terminal(prefix, tmp_path):
    with open_window(tmp_path) as window:
        window.run(prefix / "bin/memtrace", "top", unpack_fixture("format-3", tmp_path))
        window.wait_for("STEP PEAK", "q: quit")


@pytest.mark.thorough
def test_it_explains_lora(prefix, chromium, tmp_path):
    command = prefix / "bin/memtrace"
    for mode in ("full", "lora"):
        tracer = [command, "vgpu", "--gpu", "a100-80gb", "--", command, "run", "-o", mode, "--"]
        execute(*tracer, ONE_PYTHON, EXAMPLES / "lora.py", mode, cwd=tmp_path)
    text = execute(command, "diff", "full", "lora", "--html", "my diff.html", cwd=tmp_path).stdout
    assert "activations" in text
    page = Page(chromium.new_page(), tmp_path / "my diff.html")
    assert "activations" in page.tab.inner_text("body")
    assert not page.complaints
