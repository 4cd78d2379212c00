"""Prints the GPUs and the releases in use as JSON, or says why there is no GPU to use."""

import json
import platform
import shutil
import subprocess
import sys

try:
    import torch
except ImportError:
    sys.exit(f"error: {sys.executable} has no PyTorch. Name the Python that has it with --python.")
if not torch.cuda.is_available():
    sys.exit("error: PyTorch finds no GPU. To rehearse without one, add --virtual h100.")

cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total,memory.used", "--format=csv"]
facts = {
    "gpus": [
        {
            "name": card.name,
            "capability": [card.major, card.minor],
            "bytes": card.total_memory,
            "multiprocessors": card.multi_processor_count,
            "l2_bytes": getattr(card, "L2_cache_size", None),
        }
        for card in cards
    ],
    "nvidia_smi": shutil.which(query[0]) and subprocess.run(query, capture_output=True, text=True).stdout,
    "torch": torch.__version__,
    "cuda": torch.version.cuda,
    "cudnn": torch.backends.cudnn.version(),
    "nccl": torch.cuda.nccl.version(),
    "python": platform.python_version(),
    "system": platform.platform(),
}
print(json.dumps(facts))
