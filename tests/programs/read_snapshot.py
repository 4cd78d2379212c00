"""Prints what PyTorch's own tools make of a snapshot. Usage: read_snapshot.py FILE"""

import json
import pickle
import sys

from torch.cuda import _memory_viz

with open(sys.argv[1], "rb") as file:
    snapshot = pickle.load(file)
_memory_viz.trace_plot(snapshot)
stacks = _memory_viz.memory(snapshot, format_flamegraph=str)
print(
    json.dumps(
        {"stats": _memory_viz.segsum(snapshot), "trace": _memory_viz.trace(snapshot), "stacks": stacks}
    )
)
