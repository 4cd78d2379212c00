"""The licences that a wheel gets, from a made-up conda prefix and from this machine's packages."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import pytest
from harness import ROOT, execute
from licences import check_wheel

LGPL = "GNU LESSER GENERAL PUBLIC LICENSE\n  Version 3, 29 June 2007\n"
GPL = "GNU GENERAL PUBLIC LICENSE\n  Version 3, 29 June 2007\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_package(prefix, name, file, licence, text):
    cached = prefix.parent / "cache" / name
    write(prefix / file, name)
    write(cached / "info/licenses/COPYING", text)
    write(cached / "info/recipe/meta.yaml", f"source:\n  url: https://example.org/{name}.tar\n")
    record = {"name": name, "version": "1.2", "license": licence, "files": [file]}
    write(prefix / f"conda-meta/{name}-1.2-0.json", json.dumps(record | {"link": {"source": str(cached)}}))


def carry(wheel, library):
    """As auditwheel names its copy."""
    digest = hashlib.sha256(library.read_bytes()).hexdigest()[:8]
    shutil.copy(library, wheel / "cuda_memtrace.libs" / library.name.replace(".", f"-{digest}.", 1))


def add_licences(prefix, wheel, status=0):
    return execute(sys.executable, ROOT / "scripts/add_licences.py", prefix, wheel, status=status)


@pytest.fixture
def wheel(tmp_path):
    for folder in ("cuda_memtrace.libs", "cuda_memtrace-1.dist-info"):
        (tmp_path / "wheel" / folder).mkdir(parents=True)
    return tmp_path / "wheel"


@pytest.fixture
def conda(tmp_path, wheel):
    prefix = tmp_path / "prefix"
    add_package(prefix, "elfutils", "lib/libdw-0.1.so", "LGPL-3.0-only", LGPL)
    add_package(prefix, "zstd-static", "lib/libzstd.a", "BSD-3-Clause", "zstd's text")
    add_package(prefix, "xxhash", "include/xxhash.h", "BSD-2-Clause", "xxHash's text")
    add_package(prefix, "make", "bin/make", "GPL-3.0-or-later", GPL)
    carry(wheel, prefix / "lib/libdw-0.1.so")
    return prefix


def test_condas_packages_give_the_texts_and_the_lgpl_comes_with_the_gpl(conda, wheel):
    add_licences(conda, wheel)
    notices = check_wheel(wheel)
    assert list(notices) == ["elfutils 1.2", "xxhash 1.2", "zstd-static 1.2"]
    assert notices["elfutils 1.2"]["Licence"] == ["LGPL-3.0-only"]
    assert notices["elfutils 1.2"]["Source"] == ["https://example.org/elfutils.tar"]
    assert {path.read_text() for path in wheel.glob("*/licenses/elfutils/*")} == {LGPL, GPL}


@pytest.mark.parametrize(
    ("lost", "library"),
    [
        ("cache/elfutils/info/licenses/COPYING", "libdw"),
        ("cache/elfutils/info/recipe/meta.yaml", "libdw"),
        ("cache/make/info/licenses/COPYING", "libdw"),
        ("prefix/conda-meta/elfutils-1.2-0.json", "libdw"),
        ("cache/xxhash/info/licenses/COPYING", "xxhash.h"),
    ],
)
def test_a_library_with_no_licence_fails_the_build(conda, wheel, tmp_path, lost, library):
    (tmp_path / lost).unlink()
    complaint = add_licences(conda, wheel, status=1).stderr
    assert library in complaint and "has no licence" in complaint


def test_a_namesake_from_elsewhere_does_not_get_the_packages_licence(conda, wheel):
    write(conda / "lib/libdw-0.1.so", "another build")
    assert "no package" in add_licences(conda, wheel, status=1).stderr


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="this is not Debian or Ubuntu")
def test_debians_packages_give_the_texts(wheel):
    carry(wheel, Path(execute("gcc", "-print-file-name=libdw.so").stdout.strip()).resolve())
    add_licences("/usr", wheel)
    (libdw,) = (notice for title, notice in check_wheel(wheel).items() if title.startswith("libdw1"))
    assert "apt-get source elfutils=" in libdw["Source"][0]
    assert {"copyright", "GPL-3", "LGPL-3"} <= {Path(text).name for text in libdw["Text"]}
