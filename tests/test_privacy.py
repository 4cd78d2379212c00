"""What a trace gives away, and to whom."""

import socket
import stat

import pytest
from harness import MIB, ONE_PYTHON, execute, memtrace, record

SECRETS = """
import os, torch
text = os.environ["HF_TOKEN"] * 200
kept = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8).clone()
model = torch.nn.Linear(kept.numel(), 4).cuda()
model(kept.cuda().float()).sum().backward()
"""


def test_a_trace_holds_no_values_arguments_or_environment(tmp_path):
    (tmp_path / "job.py").write_text(SECRETS)
    variables = {"HF_TOKEN": "hf_hush_hush", "PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:123"}
    (trace,) = record(
        tmp_path, ONE_PYTHON, "job.py", "--key=hush_again", fresh=True, **variables
    ).run.iterdir()
    assert b"max_split_size_mb:123" in trace.read_bytes(), "text can be found in it"
    assert b"hush" not in trace.read_bytes()


@pytest.mark.parametrize("churns", [0, 4], ids=["whole", "abridged"])
def test_only_its_owner_can_read_a_trace(allocate, churns, tmp_path):
    lax = ["sh", "-c", 'umask 0; exec "$@"', "sh"]
    run = record(tmp_path, *lax, allocate, MIB, *["churn"] * churns, MEMTRACE_MAX_SIZE="1MiB")
    assert (run.gpu()["abridged"] is not None) == (churns > 0)
    assert [stat.S_IMODE(trace.stat().st_mode) for trace in run.run.iterdir()] == [0o600]


def test_symbols_are_never_asked_of_a_server(allocate, tmp_path):
    stripped = tmp_path / "stripped"
    execute("strip", allocate, "-o", stripped)
    run = record(tmp_path, stripped, MIB)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        variables = {
            "DEBUGINFOD_URLS": address,
            "DEBUGINFOD_TIMEOUT": 1,
            "DEBUGINFOD_CACHE_PATH": tmp_path / "cache",
        }
        assert "stripped" in memtrace("report", run.run, "--stacks", **variables).stdout
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
