"""Checks that a package has the licences of all that it bundles."""

import re


def check_wheel(folder):
    """Of a wheel that is unpacked or installed there. Gives each notice's fields, by its title."""
    (licences,) = folder.glob("cuda_memtrace-*.dist-info/licenses")
    notices = {}
    for paragraph in (licences / "NOTICES.txt").read_text().split("\n\n")[1:]:
        title, *lines = paragraph.splitlines()
        fields = notices[title] = {}
        for name, _, value in (line.strip().partition(": ") for line in lines):
            fields.setdefault(name, []).append(value)
        assert set(fields) == {"Carried", "Licence", "Text", "Source"}
        assert all((licences / text).read_bytes().strip() for text in fields["Text"])
    bundled = {str(path.relative_to(folder)) for path in folder.glob("cuda_memtrace.libs/*")}
    bundled |= {"libzstd.a, compiled in", "xxhash.h, compiled in"}
    assert {name for fields in notices.values() for name in fields["Carried"]} == bundled
    return notices


def check_compiled_in(prefix):
    text = (prefix / "share/doc/memtrace/copyright").read_text()
    for name, owner in (("zstd", "Meta Platforms"), ("xxHash", "Yann Collet")):
        notice = rf"{name} \d+\.\d+\.\d+\n  Licence: BSD.*\n  Source: https"
        assert re.search(rf"{notice}(?s:.*){owner}(?s:.*)SUCH DAMAGE", text)
