"""Keeps thousands of tensors, each from a file of its own with a very long name, and one large one."""

import torch
import truth

kept = [torch.empty(64 << 20, dtype=torch.uint8, device="cuda")]
for number in range(6000):
    code = f"kept.append(torch.empty({number + 1}, device='cuda'))"
    exec(compile(code, f"{number}-{'<' * 1000}.py", "exec"))
truth.write()
