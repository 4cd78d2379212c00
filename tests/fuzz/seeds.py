"""Writes the fixtures as inputs for report_fuzzer.c. Usage: seeds.py FOLDER"""

import lzma
import struct
import sys
from pathlib import Path

CHUNK, CHOICES, MOST_EVENTS = 64 << 10, 16, 12000
RECORD_LAYOUTS, PIECES_LAYOUT = 4, 4
DEFINITIONS, EVENTS, COMPRESSED = 1, 2, 3
TRAILER = bytes([76, 1, 0])


def first_chunks(trace):
    chunks = {}
    for offset in range(CHUNK, len(trace), CHUNK):
        kind, _, used = struct.unpack_from("<III", trace, offset)
        chunks.setdefault(kind, trace[offset + 16 :][:used])
    return chunks


def whole_records(events):
    """Short inputs are quick, and an event's length takes one byte."""
    end = 0
    while end < min(len(events), MOST_EVENTS):
        end += 2 + events[end + 1]
    return events[:end]


def first_piece(pieces):
    _, records, zstd_size = struct.unpack_from("<HHI", pieces)
    return pieces[: 16 + records + zstd_size]


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for number, fixture in enumerate(sorted((Path(__file__).parents[1] / "fixtures").glob("*.mtrace.xz"))):
    chunks = first_chunks(lzma.decompress(fixture.read_bytes()))
    definitions, has_pieces = chunks[DEFINITIONS], COMPRESSED in chunks
    early = first_piece(chunks[COMPRESSED]) if has_pieces else whole_records(chunks[EVENTS])
    for choice in range(CHOICES - 1):
        layout = PIECES_LAYOUT if has_pieces else (number + choice) % RECORD_LAYOUTS
        seed = (
            struct.pack("<BBHH", choice, layout, len(definitions), len(early)) + definitions + early + TRAILER
        )
        (folder / f"{fixture.name}-{choice}").write_bytes(seed)

# These hold little but headers, so that mutations land there.
for version in (1, 2, 3):
    slots = [DEFINITIONS, 0, 0, 1, EVENTS, 0, 0, 1, EVENTS, 1, len(TRAILER), 0]
    headers = struct.pack("<8sII40x12I", b"MEMTRACE", version, 3, *slots)
    prefix = struct.pack("<BBHH", CHOICES - 1, version - 1, 0, 0)
    (folder / f"headers-{version}").write_bytes(prefix + TRAILER + headers)
