"""Writes the snapshot fuzzer's first inputs into a folder."""

import pickle
import sys
from pathlib import Path

from made_up_snapshots import FORWARD, MIB, snapshot_of, training

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
device = training(2)
device.run_out(900 * MIB, MIB, FORWARD)
old = snapshot_of(device)
history = [
    entry | {"time_us": 1000 + 2 * place, "action": entry["action"].replace("segment_alloc", "segment_map")}
    for place, entry in enumerate(device.history[9:])
]
new = {
    "segments": [segment | {"is_expandable": True} for segment in old["segments"]],
    "device_traces": [history],
    "allocator_settings": {"max_split_size": 64 * MIB, "roundup_power2_divisions": {"1": 4, "16": 2}},
    "external_annotations": [
        {"stage": stage, "name": name, "time_us": time + 9 * (stage == "END")}
        for name, time in (("Optimizer.step#AdamW.step", 1017), ("mine", 1041))
        for stage in ("START", "END")
    ],
}
for name, snapshot in {"old": old, "new": new, "segments": old["segments"]}.items():
    for protocol in (0, 2, 4):
        for padding in range(6):  # Its length chooses the command.
            (folder / f"{name}-{protocol}-{padding}").write_bytes(
                pickle.dumps(snapshot, protocol) + b"." * padding
            )
