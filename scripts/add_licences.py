"""Adds the licence and source notice of each library in an unpacked wheel to its dist-info/licenses.

Usage: add_licences.py PREFIX UNPACKED_WHEEL

PREFIX supplied the libraries: a conda environment of any architecture, /usr on Debian and Ubuntu, or the
usr/ of the sysroot that scripts/aarch64.sh unpacks.
"""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# By a file of the package that supplies each. cmake/Licences.cmake has the same two.
COMPILED_IN = ["libzstd.a", "include/xxhash.h"]

COMMON_LICENCES = Path("/usr/share/common-licenses")
AUDITWHEEL_HASH = re.compile(r"-([0-9a-f]{8})(?=\.)")
PREAMBLE = """\
This wheel carries the work of others, each under its own licence. The texts are in the folders beside this
file. memtrace changes none of their code. The shared libraries are separate files, which you may replace
with builds of your own.
"""


class NoLicence(Exception):
    pass


@dataclass
class Package:
    name: str
    version: str
    licence: str
    sources: list[str]
    texts: dict[str, bytes]  # by file name
    carried: list[str] = field(default_factory=list)

    def notice(self) -> str:
        lines = [f"Carried: {name}" for name in self.carried] + [f"Licence: {self.licence}"]
        lines += [f"Text: {self.name}/{name}" for name in self.texts]
        lines += [f"Source: {source}" for source in self.sources]
        return f"{self.name} {self.version}\n" + "".join(f"  {line}\n" for line in lines)


def text_of(*paths: Path) -> str:
    """Of the first that exists."""
    return next((path.read_text(errors="replace") for path in paths if path.is_file()), "")


def is_licence(text: bytes, title: bytes) -> bool:
    return text.split()[: len(title.split())] == title.split()


class Conda:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.records = {
            path.stem: json.loads(path.read_text()) for path in sorted(prefix.glob("conda-meta/*.json"))
        }

    def owners(self, ending: str) -> Iterator[tuple[str, Path]]:
        for key, record in self.records.items():
            yield from ((key, self.prefix / name) for name in record["files"] if name.endswith("/" + ending))
            if ending in record["files"]:
                yield key, self.prefix / ending

    def info(self, key: str) -> Path:
        """Licences and recipes are not installed, and stay in conda's cache."""
        return Path(self.records[key]["link"]["source"], "info")

    def texts(self, key: str) -> dict[str, bytes]:
        folder = self.info(key) / "licenses"
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}

    def all_texts(self) -> Iterator[bytes]:
        return (text for key in self.records for text in self.texts(key).values())

    def package(self, key: str) -> Package:
        record, info = self.records[key], self.info(key)
        if not info.is_dir():
            raise NoLicence(f"{key} has left conda's cache. Delete {self.prefix}, and build again")
        recipe = text_of(info / "recipe/rendered_recipe.yaml", info / "recipe/meta.yaml")
        address = r"^[ -]*(?:url|git|git_url):\s+(?:- )?(\w+://\S+)"
        sources = re.findall(address, recipe.partition("source:")[2], re.MULTILINE)[:1]
        extra = json.loads(text_of(info / "about.json") or "{}").get("extra", {})
        if extra.get("remote_url"):
            sources.append(f"the recipe and patches of {key}: {extra['remote_url']} {extra.get('sha', '')}")
        return Package(record["name"], record["version"], record.get("license", ""), sources, self.texts(key))


def dpkg_query(*words: str) -> str:
    return subprocess.run(["dpkg-query", *words], capture_output=True, text=True).stdout


class Debian:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix

    def owners(self, ending: str) -> Iterator[tuple[str, Path]]:
        for packages, path in re.findall(r"^(\S+).*: (/.*)", dpkg_query("-S", "*/" + ending), re.MULTILINE):
            yield packages.rstrip(","), Path(path)

    def all_texts(self) -> Iterator[bytes]:
        return (path.read_bytes() for path in sorted(COMMON_LICENCES.iterdir()))

    def names(self, key: str) -> str:
        return dpkg_query("-W", "-f", "${Package} ${Version} ${source:Package}=${source:Version}", key)

    def package(self, key: str) -> Package:
        name, version, source = self.names(key).split()
        text = text_of(self.prefix / "share/doc" / name / "copyright")
        texts = {"copyright": text.encode()} if text else {}
        # Debian's file only refers to the long licences.
        for common in sorted(set(re.findall(r"common-licenses/([\w.-]*\w)", text))):
            if (COMMON_LICENCES / common).is_file():
                texts[common] = (COMMON_LICENCES / common).read_bytes()
        names = "; ".join(dict.fromkeys(re.findall(r"^License: *(\S.*)", text, re.MULTILINE)))
        licence = f"by file of its source, as `copyright` says: {names}" if names else "as `copyright` says"
        system = re.findall(r'^PRETTY_NAME="(.*)"', text_of(Path("/etc/os-release")), re.MULTILINE)
        sources = [" on ".join([f"`apt-get source {source}`", *system])]
        sources += re.findall(r"^Source: *(\w+://\S+)", text, re.MULTILINE)
        return Package(name, version, licence, sources, texts)


class Sysroot(Debian):
    """Packages that were only unpacked, so that dpkg does not know of them."""

    def owners(self, ending: str) -> Iterator[tuple[str, Path]]:
        for listing in sorted(self.prefix.parent.glob("packages/*.files")):
            names = (name for name in listing.read_text().splitlines() if name.endswith("/" + ending))
            yield from ((listing.stem, self.prefix.parent / name) for name in names)

    def names(self, key: str) -> str:
        return (self.prefix.parent / f"packages/{key}.names").read_text()


def owner_of(supplier: Conda | Debian, name: str) -> str:
    """auditwheel puts a hash of the original in a copy's name, which tells it from others of that name."""
    wanted = AUDITWHEEL_HASH.search(name)
    for key, path in supplier.owners(AUDITWHEEL_HASH.sub("", name)):
        if path.is_file() and (
            not wanted or hashlib.sha256(path.read_bytes()).hexdigest().startswith(wanted[1])
        ):
            return key
    raise NoLicence(f"no package in {supplier.prefix} supplies it. Take the library from one")


def whole_package(supplier: Conda | Debian, key: str) -> Package:
    package = supplier.package(key)
    if not (any(text.strip() for text in package.texts.values()) and package.licence and package.sources):
        raise NoLicence(f"{key} does not give its licence, its text and its source. Use a package that does")

    # The LGPL 3 only amends the GPL 3, and asks that both be given.
    lesser, general = (b"GNU %sGENERAL PUBLIC LICENSE Version 3," % word for word in (b"LESSER ", b""))
    has = [any(is_licence(text, title) for text in package.texts.values()) for title in (lesser, general)]
    if has == [True, False]:
        text = next((text for text in supplier.all_texts() if is_licence(text, general)), None)
        if not text:
            raise NoLicence(f"{key} needs the text of the GPL 3. Add a package that has it, such as make")
        package.texts["GPL-3"] = text
    return package


def packages_in(wheel: Path, supplier: Conda | Debian) -> list[Package]:
    copied = {path.name: str(path.relative_to(wheel)) for path in sorted(wheel.glob("*.libs/*"))}
    packages: dict[str, Package] = {}
    for name, words in (copied | {name: f"{Path(name).name}, compiled in" for name in COMPILED_IN}).items():
        try:
            key = owner_of(supplier, name)
            packages[key] = packages.get(key) or whole_package(supplier, key)
        except NoLicence as reason:
            sys.exit(f"error: {name} has no licence: {reason}.")
        packages[key].carried.append(words)
    return sorted(packages.values(), key=lambda package: package.name)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    prefix, wheel = map(Path, sys.argv[1:])
    if not (dist_info := next(wheel.glob("*.dist-info"), None)):
        sys.exit(f"error: {wheel} has no dist-info. Name the folder that `wheel unpack` made.")
    is_conda = (prefix / "conda-meta").is_dir()
    if not is_conda and not shutil.which("dpkg-query"):
        sys.exit("error: licences come from conda's packages or Debian's. Put micromamba on the path.")
    supplier = Conda if is_conda else Sysroot if any(prefix.parent.glob("packages/*.files")) else Debian
    packages = packages_in(wheel, supplier(prefix))
    for package in packages:
        for name, text in package.texts.items():
            path = dist_info / "licenses" / package.name / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    notices = "\n".join([PREAMBLE, *(package.notice() for package in packages)])
    (dist_info / "licenses/NOTICES.txt").write_text(notices)


if __name__ == "__main__":
    main()
