"""Runs the operators that stand on cuDNN's older interface, cuFFT, cuSOLVER and cuSPARSE, forward and backward."""

import sys
import warnings

import torch
import truth
from torch import linalg, nn
from torch.nn import functional as F

warnings.simplefilter("ignore")
warnings.filterwarnings("error", "RNN module weights are not part")  # The weights' layout would be wrong.


def data(*shape, dtype=torch.float):
    return torch.randn(*shape, device="cuda", dtype=dtype).requires_grad_()


def positive(*shape, **options):
    matrix = data(*shape, **options)
    return matrix @ matrix.mH + torch.eye(shape[-1], device="cuda")


def recurrent(kind, packed=False, dtype=torch.float, **options):
    inputs = data(20, 8, 32, dtype=dtype)
    if packed:
        inputs = nn.utils.rnn.pack_padded_sequence(inputs, torch.arange(5, 13), enforce_sorted=False)
    outputs = kind(32, 64, 3, **options).to("cuda", dtype)(inputs)[0]
    return nn.utils.rnn.pad_packed_sequence(outputs)[0] if packed else outputs


def autocast_lstm():
    with torch.autocast("cuda"):
        return recurrent(nn.LSTM)


def ctc(device, dtype, flat):
    targets = torch.randint(1, 32, (16 * 10,) if flat else (16, 10), dtype=dtype).to(device)
    lengths = [torch.full([16], length, dtype=dtype).to(device) for length in (50, 10)]
    return F.ctc_loss(data(50, 16, 32).log_softmax(2), targets, *lengths, reduction="sum")


def stft():
    window = torch.hann_window(400, device="cuda")
    return torch.stft(data(4, 16000), 400, 160, window=window, return_complex=True), window


def istft():
    spectrum, window = stft()
    return torch.istft(spectrum, 400, 160, window=window)


def sampled():
    grid = F.affine_grid(data(8, 2, 3), (8, 16, 64, 64), align_corners=True)
    return F.grid_sample(data(8, 16, 64, 64), grid, align_corners=True)


def sparse(layout, **options):
    return torch.eye(512).to_sparse(layout=layout, **options).cuda()


COO, CSR = torch.sparse_coo, torch.sparse_csr
CASES = {
    "lstm": lambda: recurrent(nn.LSTM, dropout=0.1, bidirectional=True),
    "lstm projected": lambda: recurrent(nn.LSTM, proj_size=16, bidirectional=True, bias=False),
    "lstm packed": lambda: recurrent(nn.LSTM, packed=True),
    "lstm autocast": autocast_lstm,
    "gru": lambda: recurrent(nn.GRU, dtype=torch.half, batch_first=True),
    "rnn": lambda: recurrent(nn.RNN, nonlinearity="relu", dropout=0.5),
    "ctc": lambda: ctc("cuda", torch.long, flat=False),
    "ctc in cudnn": lambda: ctc("cpu", torch.int, flat=True),
    "ctc in cudnn, on the device": lambda: ctc("cuda", torch.int, flat=True),
    "stft": lambda: stft()[0],
    "istft": istft,
    "fft2": lambda: torch.fft.irfft2(torch.fft.rfft2(data(4, 64, 131))),
    "complex fft": lambda: torch.fft.fftn(data(8, 8, 8, 8, dtype=torch.cdouble)),
    "grid_sample": sampled,
    "coo product": lambda: torch.sparse.mm(sparse(COO).requires_grad_(), data(512, 256)),
    "csr product": lambda: torch.sparse.mm(sparse(CSR), data(512, 256)),
    "csr by vector": lambda: sparse(CSR) @ data(512),
    "bsr product": lambda: sparse(torch.sparse_bsr, blocksize=(4, 4)) @ data(512, 256).detach(),
    "csr by csr": lambda: (sparse(CSR) @ sparse(CSR)).values(),
    "coo by coo": lambda: torch.sparse.mm(sparse(COO), sparse(COO))._values(),
    "csr sum": lambda: (sparse(CSR) + sparse(CSR)).values(),
    "sampled product": lambda: torch.sparse.sampled_addmm(
        sparse(CSR), data(512, 8).detach(), data(8, 512).detach()
    ).values(),
}

SOLVERS = {
    "svd": lambda a: linalg.svd(a, full_matrices=False),
    "qr": linalg.qr,
    "eigh": linalg.eigh,
    "eig": linalg.eigvals,
    "inv": linalg.inv,
    "pinv": linalg.pinv,
    "solve": lambda a: linalg.solve(a, a),
    "triangular": lambda a: linalg.solve_triangular(a, a, upper=True),
    "cholesky": linalg.cholesky,
    "cholesky_solve": lambda a: torch.cholesky_solve(a, a),
    "cholesky_inverse": torch.cholesky_inverse,
    "lstsq": lambda a: linalg.lstsq(a, a).solution,
    "det": linalg.det,
    "slogdet": linalg.slogdet,
    "lu": linalg.lu,
    "matrix_exp": linalg.matrix_exp,
}
SHAPES = [(4, 4), (600, 600), (32, 4, 4), (4, 200, 200), (32, 64, 64)]
for name, solve in SOLVERS.items():
    for shape in SHAPES:
        CASES[f"{name} {shape}"] = lambda solve=solve, shape=shape: solve(positive(*shape))
    CASES[f"{name} complex"] = lambda solve=solve: solve(positive(40, 40, dtype=torch.cdouble).detach())


def run_all():
    failures = {}
    for name, case in CASES.items():
        try:
            results = case()
            loss = sum(each.abs().sum() for each in (results if isinstance(results, tuple) else [results]))
            if loss.requires_grad:
                loss.backward()
        except Exception as error:
            failures[name] = str(error)[:200]
    truth.write(failures=failures)


def requested():
    stats = torch.cuda.memory_stats()
    return stats["requested_bytes.all.current"], stats["requested_bytes.all.peak"]


def taken_by(work):
    """The bytes that stay with the result, and those that were given back."""
    torch.cuda.reset_peak_memory_stats()
    before = requested()[0]
    result = work()  # noqa: F841
    after, peak = requested()
    return after - before, peak - after


def measure():
    sizes = {}
    inputs = torch.empty(1000, 25, 123, device="cuda")
    for kind in nn.LSTM, nn.GRU:
        model = kind(123, 320, 4).cuda()
        sizes[kind.__name__] = taken_by(lambda: model(inputs)[0])[0]  # noqa: B023
    model = nn.LSTM(32, 64, 3, proj_size=16, bidirectional=True).cuda()
    sizes["weights"] = [
        model.weight_hr_l2.untyped_storage().nbytes(),
        sum(each.nbytes for each in model.parameters()),
    ]
    for length in 1024, 1021:
        signal = torch.empty(256, length, dtype=torch.cfloat, device="cuda")
        sizes[f"fft {length}"] = taken_by(lambda: torch.fft.fft(signal))[1]  # noqa: B023
    matrix = torch.empty(1024, 1024, device="cuda")
    sizes["eigh"] = taken_by(lambda: linalg.eigh(matrix))[1]
    sizes["entries"] = [(sparse(CSR) @ sparse(CSR))._nnz(), (sparse(CSR) + sparse(CSR))._nnz()]
    truth.write(**sizes)


measure() if "measure" in sys.argv else run_all()
