"""memtrace fit on a small machine: weights are neither downloaded nor held in RAM, yet they are counted."""

import contextlib
import hashlib
import http.server
import json
import math
import threading
import urllib.request

import pytest
from harness import FRAMEWORKS, MIB, ONE_PYTHON, execute, fit, memtrace

GIB = 1 << 30
COMMIT = "c" * 40
thorough = pytest.mark.thorough

# For the job to check on itself. An idle PyTorch with transformers has about half of this.
TOOK_LITTLE = """
import resource
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1700 << 10
"""


def run(folder, source, *words, card="b300", **variables):
    verdict = fit(folder, card, *words, "--", ONE_PYTHON, "-c", source + TOOK_LITTLE, status=0, **variables)
    assert verdict["covered"]["finished"]
    return verdict


def unmeasured(verdict):
    return verdict["host_needs"] - verdict["report"]["host"]["peak"]["total"]


def test_a_model_built_converted_and_saved_on_the_cpu_is_only_counted(tmp_path):
    source = """
import os, torch
model = torch.nn.Sequential(*[torch.nn.Linear(16384, 16384, bias=False) for _ in range(64)])
torch.nn.init.trunc_normal_(model[0].weight)
if not os.fork():
    os._exit(0)
model.bfloat16().cuda()
torch.save({name: each.cpu() for name, each in model.state_dict().items()}, "model.pt")
"""
    verdict = run(tmp_path, source)
    assert verdict["needs"] - verdict["estimated"] == 32 * GIB
    assert unmeasured(verdict) == pytest.approx(64.5 * GIB, rel=0.04)


@pytest.mark.parametrize("pins", [False, True])
def test_offloaded_activations_are_only_counted(pins, tmp_path):
    source = f"""
import torch
x = torch.ones(1 << 28, device="cuda", requires_grad=True)
with torch.autograd.graph.save_on_cpu(pin_memory={pins}):
    for _ in range(16):
        x = x.sin()
x.sum().backward()
"""
    verdict = run(tmp_path, source)
    assert 16 * GIB < verdict["host_needs"] < 17 * GIB


def test_an_optimizer_on_pinned_weights_is_only_counted(tmp_path):
    source = """
import torch
torch.ones(1).cuda()
weight = torch.nn.Parameter(torch.nn.Linear(32768, 32768).weight.detach().pin_memory())
weight.cuda().sum().backward()
assert weight.norm() == 0
torch.optim.Adam([weight], fused=True).step()
"""
    assert 16 * GIB < run(tmp_path, source)["host_needs"] < 17 * GIB


def test_data_keeps_its_values_and_the_text_gives_the_ram(tmp_path):
    source = """
import torch
data = torch.ones(1024, 1024)
table = torch.nn.Embedding.from_pretrained(data)
layer = torch.nn.Linear(1024, 1024).cuda()
assert (data * 2).sum() == 2 << 20 and torch.zeros_like(data).add_(data).sum() == 1 << 20
"""
    text = memtrace("fit", "--gpu", "a10", "--", ONE_PYTHON, "-c", source, TMPDIR=tmp_path).stdout
    assert "of host RAM" in text


def test_a_card_that_shares_the_ram_counts_it(tmp_path):
    source = "import torch; model = torch.nn.Linear(65536, 65536); torch.ones(1).cuda()"
    verdict = run(tmp_path, source, card="dgx-spark")
    assert verdict["needs"] > verdict["host_needs"] > 16 * GIB


class Hub(http.server.BaseHTTPRequestHandler):
    """One model. Each file is its first bytes and its size; the rest is zeros."""

    def log_message(self, *_):
        pass

    def content(self):
        files, name = self.server.files, self.path.split("/", 5)[-1]
        if "/resolve/" in self.path:
            return files.get(name)
        if "/tree/" in self.path:
            answer = [{"type": "file", "path": n, "size": s, "oid": COMMIT} for n, (_, s) in files.items()]
            return None if "templates" in self.path else whole(answer)
        return whole({"id": "me/model", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]})

    def serve(self):
        content = self.content()
        known, size = content or (b"", 0)
        asked = self.headers.get("Range") if content else None
        start, last = map(int, asked[len("bytes=") :].split("-")) if asked else (0, size - 1)
        self.send_response(206 if asked else 200 if content else 404)
        self.send_header("Content-Length", last + 1 - start)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(known).hexdigest())
        if not content:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        for place in range(start, last + 1, MIB) if self.command == "GET" else ():
            end = min(place + MIB, last + 1)
            self.server.sent += self.wfile.write(known[place:end].ljust(end - place, b"\0"))

    do_GET = do_HEAD = serve


def whole(value):
    text = json.dumps(value).encode()
    return text, len(text)


def safetensors(shapes, table=b""):
    index = (
        {"table": {"dtype": "U8", "shape": [len(table)], "data_offsets": [0, len(table)]}} if table else {}
    )
    end = len(table)
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        index[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    header = json.dumps({"__metadata__": {"format": "pt"}} | index).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header + table, 8 + len(header) + end


@pytest.fixture
def hub(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.sent, server.cache = 0, tmp_path / "hf"
        server.cache.mkdir()
        url = f"http://127.0.0.1:{server.server_port}"
        server.variables = {"HF_ENDPOINT": url, "HF_HOME": server.cache, "no_proxy": "127.0.0.1"}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def largest_in(folder):
    return max((path.stat().st_size for path in folder.rglob("*") if path.is_file()), default=0)


def llama(layers):
    """With 80 layers, Llama 3's 70 B."""
    shapes = {"model.embed_tokens": [128256, 8192], "lm_head": [128256, 8192], "model.norm": [8192]}
    block = {"input_layernorm": [8192], "post_attention_layernorm": [8192], "mlp.down_proj": [8192, 28672]}
    block |= {f"mlp.{name}_proj": [28672, 8192] for name in ("gate", "up")}
    block |= {f"self_attn.{name}_proj": [8192 if name in "qo" else 1024, 8192] for name in "qkvo"}
    shapes |= {f"model.layers.{n}.{name}": shape for n in range(layers) for name, shape in block.items()}
    config = {"model_type": "llama", "dtype": "bfloat16", "vocab_size": 128256, "num_hidden_layers": layers}
    config |= {"hidden_size": 8192, "intermediate_size": 28672}
    config |= {"num_attention_heads": 64, "num_key_value_heads": 8}
    return config, {f"{name}.weight": shape for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("options", "width"),
    [("device_map='cuda'", 2), pytest.param("dtype='float32'", 4, marks=thorough)],
)
def test_a_70b_model_is_loaded_from_its_header(options, width, hub, tmp_path):
    config, shapes = llama(80)
    hub.files = {"config.json": whole(config), "model.safetensors": safetensors(shapes)}
    source = f"import transformers as t; t.LlamaForCausalLM.from_pretrained('me/model', {options}).cuda()"
    verdict = run(tmp_path, source, "--memory", "400GiB", **hub.variables)
    weights = width * sum(map(math.prod, shapes.values()))
    assert verdict["needs"] - verdict["estimated"] == pytest.approx(weights, rel=0.001)
    assert unmeasured(verdict) == pytest.approx(weights * (width == 4), rel=0.02)
    assert max(hub.sent, largest_in(hub.cache)) < MIB


@thorough
def test_diffusers_loads_from_the_header_too(hub, tmp_path):
    source = """
import diffusers, json, torch
with torch.device("meta"):
    model = diffusers.FluxTransformer2DModel()
print(json.dumps([model.config, {name: each.shape for name, each in model.state_dict().items()}]))
"""
    config, shapes = json.loads(execute(ONE_PYTHON, "-c", source, PYTHONPATH=FRAMEWORKS).stdout)
    hub.files = {"config.json": whole(config), "diffusion_pytorch_model.safetensors": safetensors(shapes)}
    source = "import diffusers; diffusers.FluxTransformer2DModel.from_pretrained('me/model').cuda()"
    verdict = run(tmp_path, source, PYTHONPATH=FRAMEWORKS, **hub.variables)
    weights = 4 * sum(map(math.prod, shapes.values()))
    assert verdict["needs"] - verdict["estimated"] == pytest.approx(weights, rel=0.01)
    assert max(hub.sent, largest_in(hub.cache)) < MIB


@pytest.mark.parametrize("words", [[], ["--network"], ["--write", "hf"], ["--unprotected"]])
def test_nothing_hollow_reaches_a_cache_that_is_kept(words, hub, allocate, tmp_path):
    hub.files = {"model.safetensors": safetensors({"weight": [40 * MIB]}, table=b"settings")}
    start, size = hub.files["model.safetensors"]
    source = f"""
import huggingface_hub, os
path = huggingface_hub.hf_hub_download("me/model", "model.safetensors")
assert open(path, "rb").read({len(start)}) == {start}
os.execv("{allocate}", ["allocate", "{MIB}"])
"""
    fit(tmp_path, "a10", *words, "--", ONE_PYTHON, "-c", source, status=0, **hub.variables)
    is_kept = "hf" in words or "--unprotected" in words
    assert (hub.sent >= size, largest_in(hub.cache) == size) == (is_kept, is_kept)


@thorough
def test_a_real_model_is_not_downloaded(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    is_reachable = False
    with contextlib.suppress(OSError):
        urllib.request.urlopen(f"https://huggingface.co/{name}/resolve/main/config.json", timeout=20).close()
        is_reachable = True
    if not is_reachable:
        pytest.skip("the hub cannot be reached")
    source = f"import transformers as t; t.AutoModelForCausalLM.from_pretrained('{name}').cuda()"
    verdict = run(tmp_path, source, HF_HOME=tmp_path / "hf")
    assert verdict["needs"] - verdict["estimated"] == pytest.approx(2 * 134_515_008, rel=0.02)
    assert largest_in(tmp_path / "hf") < MIB
