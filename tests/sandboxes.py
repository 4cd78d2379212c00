"""Runs commands in the sandbox, in each of the settings that it must work in."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from harness import MIB, PROGRAMS, ROOT, execute

STRANGER = 4242
AS_STRANGER = ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]
ALLOCATE = f"python3 -c 'import ctypes as c; c.CDLL(None).cudaMalloc(c.byref(c.c_void_p()), {MIB})'"
LAYERED = ["this user", "not root"]
SETTINGS = [*LAYERED, "no namespaces", pytest.param("not root, no namespaces", marks=pytest.mark.thorough)]


def contents(folder):
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mode) for path in folder.rglob("*")}


def notes(result):
    """What the sandbox said, apart from the line that vgpu always begins with."""
    lines = [line for line in result.stderr.splitlines() if line.startswith("memtrace vgpu:")]
    return [line for line in lines if "No kernel runs" not in line]


@dataclass
class Box:
    prefix: Path
    home: Path
    launcher: list = field(default_factory=list)
    variables: dict = field(default_factory=dict)

    @property
    def memtrace(self):
        return self.prefix / "bin/memtrace"

    @property
    def has_layers(self):
        return "LD_PRELOAD" not in self.variables

    def give(self, *paths):
        """Makes them the files of the user who runs the job."""
        if self.launcher:
            execute("chown", "-R", f"{STRANGER}:{STRANGER}", *paths)

    def words(self, script, *options, command="vgpu"):
        self.give(self.home)
        return [*self.launcher, self.memtrace, command, "--gpu", "a10", *options, "--", "bash", "-c", script]

    def environment(self, **variables):
        path = f"{self.prefix}/bin:/usr/bin:/bin"
        return {"HOME": self.home, "XDG_CACHE_HOME": "", "PATH": path, **self.variables, **variables}

    def run(self, script, *options, command="vgpu", status=0, **variables):
        words = self.words(script, *options, command=command)
        return execute(*words, cwd=self.home, status=status, **self.environment(**variables))


@pytest.fixture(scope="session")
def public_prefix():
    """A copy of memtrace that any user can reach."""
    with tempfile.TemporaryDirectory(prefix="memtrace-test-") as name:
        prefix = Path(name)
        prefix.chmod(0o755)
        for part in ("bin", "lib"):
            shutil.copytree(ROOT / "build" / part, prefix / part, symlinks=True)
        denier = ["-shared", "-fPIC", "-D_GNU_SOURCE", PROGRAMS / "denier.c", "-o", prefix / "denier.so"]
        execute("gcc", *denier, "-ldl")
        yield prefix


@pytest.fixture(params=SETTINGS)
def box(request, public_prefix):
    with tempfile.TemporaryDirectory(prefix="a user's home ") as name:
        box = Box(public_prefix, Path(name))
        if "not root" in request.param and os.geteuid() == 0:
            box.launcher = AS_STRANGER
        if "no namespaces" in request.param:
            box.variables["LD_PRELOAD"] = public_prefix / "denier.so"
            has_landlock = "import ctypes; exit(ctypes.CDLL(None).syscall(444, 0, 0, 1) < 3)"
            if execute("python3", "-c", has_landlock, status=None).returncode:
                pytest.skip("this kernel has no Landlock")
        elif execute(*box.launcher, "unshare", "--map-root-user", "--mount", "true", status=None).returncode:
            pytest.skip("this system allows no namespace")
        yield box


def only_in(*settings):
    return pytest.mark.parametrize("box", settings, indirect=True)
