"""Programs with no Python and no PyTorch."""

import shutil

from harness import MIB, PROGRAMS, compile_cuda_program, line_of, on_vgpu, record

SOURCE = PROGRAMS / "allocate.c"


def test_allocations_and_their_lines(release, tmp_path):
    program = compile_cuda_program(SOURCE, tmp_path / "allocate", release)
    run = record(tmp_path, program, 3 * MIB, 5 * MIB, "free", 1000)
    gpu = run.gpu("--stacks")
    assert (gpu["allocations"], gpu["max_allocated"], gpu["steps"]) == (3, 8 * MIB, 0)
    assert gpu["moment"]["roles"]["other"] == 8 * MIB
    (row,) = gpu["moment"]["sites"]
    frame = {"file": str(SOURCE), "line": line_of(SOURCE, "the site"), "function": "make_buffer"}
    assert row["site"] == frame | {"user": frame}
    assert row["native_stack"][1] == {
        "file": str(SOURCE),
        "line": line_of(SOURCE, "the caller"),
        "function": "main",
    }
    assert run.at("end")["allocated"] == 3 * MIB + 1000


def test_inlined_cpp_is_unfolded_and_demangled(tmp_path):
    source = PROGRAMS / "templated.cpp"
    for level in ("-O0", "-O2"):
        program = compile_cuda_program(source, tmp_path / "templated", 13, level)
        site = record(tmp_path / level, program).at("peak")["sites"][0]["site"]
        assert (site["file"], site["line"]) == (str(source), line_of(source, "the site"))
        assert site["function"] == "solver::Grid::Grid"


def test_a_rebuilt_program_is_not_trusted_for_names(allocate, tmp_path):
    program = shutil.copy(allocate, tmp_path / "program")
    run = record(tmp_path, program, MIB)
    compile_cuda_program(SOURCE, program, 13, "-O0")
    site = run.at("peak")["sites"][0]["site"]
    assert (site["file"], site["line"]) == (str(program), None)
    assert site["function"].startswith("+0x")


def test_threads(allocate, tmp_path):
    gpu = record(tmp_path, allocate, "churn").gpu("--at", "end")
    assert (gpu["allocations"], gpu["moment"]["allocated"]) == (4 * 5000, 0)
    assert 1000 <= gpu["max_allocated"] <= 4 * 1000


def test_a_failed_allocation_is_an_oom(allocate, tmp_path):
    run = record(
        tmp_path, allocate, MIB, 99 * MIB, "exit=1", vgpu=on_vgpu("a10", "--memory", "64MiB"), status=1
    )
    gpu = run.gpu()
    assert (gpu["allocations"], gpu["max_allocated"]) == (1, MIB)
    assert [(oom["request"], oom["caught"]) for oom in gpu["ooms"]] == [(99 * MIB, False)]
    assert "asked for 99.0 MiB" in run.text()
