"""Help, the man page, completion, suggestions, and manners on a terminal and in a pipe."""

import contextlib
import os
import pty
import re
import shlex
import signal
import subprocess

import pytest
from harness import MEMTRACE, ROOT, environment, execute, memtrace, unpack_fixture

SUBCOMMANDS = ["run", "report", "diff", "export", "check", "attach", "fit", "vgpu", "doctor", "top"]
SHARE = ROOT / "build/share"


@pytest.fixture(scope="module")
def manual():
    result = execute("man", "--warnings", "--local-file", SHARE / "man/man1/memtrace.1", MANWIDTH=400)
    assert result.stderr == ""
    return result.stdout


@pytest.fixture
def trace(tmp_path):
    return unpack_fixture("format-2", tmp_path)


def complete(line):
    words = line.split(" ")
    script = f"""source "$1"; COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}
        _memtrace memtrace {shlex.join(words[:-3:-1])}; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return execute(
        "bash", "-c", script, "bash", SHARE / "bash-completion/completions/memtrace"
    ).stdout.split()


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_help_has_examples_and_the_man_page_and_completion_have_its_options(name, manual):
    text = memtrace(name, "--help").stdout
    assert text == memtrace("help", name).stdout
    listing, examples = re.split(r"\nExamples?:\n", text)
    assert f"memtrace {name}" in examples
    assert all(example.strip() in manual for example in examples.splitlines())
    options = re.findall(r"^  (?:-\w, )?(--[\w-]+)", listing, re.MULTILINE)
    assert options
    assert all(option in manual for option in options)
    assert complete(f"memtrace {name} --") == ["--help", *options]


def test_overview_and_version():
    assert re.findall(r"^  (\w+)  +[A-Z]", memtrace("--help").stdout, re.MULTILINE) == SUBCOMMANDS
    assert re.fullmatch(r"memtrace \d+\.\d+\.\d+\n", memtrace("--version").stdout)


def test_the_man_page_has_every_variable_of_the_manual(manual):
    documented = set(re.findall(r"^\| `(MEMTRACE_\w+)", (ROOT / "docs/usage.md").read_text(), re.MULTILINE))
    assert set(re.findall(r"MEMTRACE_\w+", manual)) == documented


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("memtrace d", ["diff", "doctor"]),
        ("memtrace fit --gpu rtx308", ["rtx3080", "rtx3080ti"]),
        ("memtrace export out --format p", ["perfetto"]),
        ("memtrace report out --at st", ["steady"]),
        ("memtrace run -- python --", []),
    ],
)
def test_completion(line, offers):
    assert complete(line) == offers


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("reprot", "report"),
        ("dif", "diff"),
        ("docter", "doctor"),
        ("--verison", "--version"),
        ("banana", None),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(typed, meant):
    suggestion = re.search(r"Did you mean (.*)\?", memtrace(typed, status=2).stderr)
    assert (suggestion and suggestion[1]) == meant


@pytest.mark.parametrize(("setting", "is_coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_unless_refused(trace, setting, is_coloured):
    screen, terminal = pty.openpty()
    variables = environment(NO_COLOR=setting, TERM="xterm")
    with subprocess.Popen([MEMTRACE, "report", trace], stdout=terminal, env=variables):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # which is how a terminal says that it is closed
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert b"peak" in shown.lower()
    assert (b"\x1b[" in shown) == is_coloured


@pytest.mark.parametrize("disposition", [signal.SIG_DFL, signal.SIG_IGN])
@pytest.mark.parametrize(
    "words",
    ["--help", "report RUN", "report RUN --json", "report RUN --html -", "export RUN --format perfetto -o -"],
)
def test_a_closed_pipe_is_met_in_silence(trace, words, disposition):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(
        [MEMTRACE, *(trace if word == "RUN" else word for word in words.split())],
        stdout=writing,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGPIPE, disposition),
    )
    os.close(writing)
    assert result.stderr == b""
    assert result.returncode in (0, -signal.SIGPIPE)
