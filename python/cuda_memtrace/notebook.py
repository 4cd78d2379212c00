"""The %%memtrace magic."""

from __future__ import annotations

import ast
import io
import re
import tokenize
from typing import Any

from .command import Error
from .recording import Run, record
from .reports import Report, as_html

LEAST_HELD = 16 << 20
OUTPUT_NAME = re.compile(r"(_\d+|_{1,3}|Out\[\d+\]|Out|_oh)(?!\w)")

# IPython has a traceback in several places. Another error takes its place in all of them.
TRACEBACK_CURE = "Run a cell with just 1/0, whose error takes its place, and then gc.collect()."
OUTPUT_CURE = "Run %reset -f out, and end such a cell with a semicolon."


def size_words(size: int) -> str:
    return f"{size / (1 << 30):.2f} GiB" if size >= 1 << 30 else f"{size / (1 << 20):.1f} MiB"


def leftovers(report: Report) -> list[str]:
    """What the traceback and the outputs hold, now that the cell is over."""
    searches = [gpu["holders"][-1] for gpu in report.json["gpus"] if gpu["holders"]]
    rows = [row for search in searches if search["reason"] == "exit" for row in search["rows"]]
    in_traceback = sum(row["bytes"] for row in rows if row["kind"] == "exception")
    outputs = [(found[0], row["bytes"]) for row in rows if (found := OUTPUT_NAME.match(row["path"] or ""))]
    in_outputs = sum(size for _, size in outputs)
    names = dict.fromkeys(f"Out[{name[1:]}]" if name[1:].isdigit() else name for name, _ in outputs)
    holders = [
        (in_traceback, "the traceback of the last error", TRACEBACK_CURE),
        (in_outputs, f"the notebook's outputs ({', '.join(list(names)[:5])})", OUTPUT_CURE),
    ]
    return [
        f"Still held: {size_words(size)}, by {who}.\n  - {cure}"
        for size, who, cure in holders
        if size >= LEAST_HELD
    ]


def show(run: Run) -> None:
    from IPython.display import display

    try:
        report = run.report()
        devices = report.json["gpus"] or report.json["cpus"]
        if not any(device["allocations"] or device["ooms"] for device in devices):
            print("memtrace: this cell made no tensors.", *leftovers(report), sep="\n")
            return
        text = "\n".join([report.brief(), *leftovers(report)])
        display({"text/plain": text, "text/html": as_html(text, report.html(), is_open=False)}, raw=True)
    except Error as error:
        nothing = "holds no allocation" in str(error)
        print("memtrace:", "this cell made no tensors." if nothing else error)


def ends_with_semicolon(source: str) -> bool:
    """IPython then neither shows nor keeps the cell's value, but it looks only at the call of the magic."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    code = [token.string for token in tokens if token.string.strip() and token.type != tokenize.COMMENT]
    return code[-1:] == [";"]


def execute(shell: Any, cell: str) -> object:
    """Runs the cell as IPython would, and gives its last value. An error must pass, so that Run All stops."""
    __tracebackhide__ = True
    source = "\n" * (1 + len(cell) - len(cell.lstrip("\n"))) + shell.transform_cell(
        cell
    )  # Lines keep their numbers.
    name = shell.compile.cache(source, shell.displayhook.prompt_count, raw_code=source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(shell.compile(tree, name, "exec"), shell.user_global_ns, shell.user_ns)
    if last is None:
        return None
    value = eval(shell.compile(ast.Expression(last.value), name, "eval"), shell.user_global_ns, shell.user_ns)
    return None if ends_with_semicolon(source) else value


def add_magic(shell: Any) -> None:
    from IPython.core.error import UsageError

    def memtrace(line: str, cell: str) -> object:
        """%%memtrace [FOLDER]

        Profiles the cell's GPU memory: what held the peak or caused an OOM, and what to change.
        With a FOLDER, the run is kept there, for memtrace.report and memtrace.diff.
        """
        __tracebackhide__ = True
        folder = line.strip().strip("\"'")
        if folder.startswith("-"):
            raise UsageError("%%memtrace takes no options, and only a folder to keep the run in.")
        try:
            run = record(folder or None).__enter__()
        except Error as error:
            raise UsageError(str(error)) from None

        # After the cell, its traceback has been shown, and IPython has stored that and its output.
        def finish(result: Any) -> None:
            if is_running:  # A cell may run others, as %%capture does.
                return
            shell.events.unregister("post_run_cell", finish)
            run.__exit__(None, result and result.error_in_exec, None)
            show(run)

        is_running = True
        shell.events.register("post_run_cell", finish)
        try:
            return execute(shell, cell)
        finally:
            is_running = False

    shell.register_magic_function(memtrace, "cell")
