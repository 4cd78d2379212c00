"""How large and how quick the page is, for a short run and for long ones."""

from __future__ import annotations

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from common import MEMTRACE, ROOT, llama_script, measure, record
from playwright.sync_api import Browser, sync_playwright

LARGEST_PAGE, SLOWEST_DRAW, ROUNDS = 5_000_000, 1.0, 5

LONG_RUN = [str(ROOT / "tests/programs/long_run.py"), "10000", "7777", "varied"]

# The time since navigation began, once the frame that holds the timeline has been painted.
WHEN_DRAWN = """new ResizeObserver(() => document.querySelector(".timeline") && requestAnimationFrame(() =>
    setTimeout(() => document.body.dataset.drawn ??= performance.now()))).observe(document.documentElement)"""


def time_to_draw(browser: Browser, page: Path) -> float:
    tab = browser.new_page(viewport={"width": 1366, "height": 768})
    tab.add_init_script(f"addEventListener('DOMContentLoaded', () => {WHEN_DRAWN})")
    tab.goto(page.as_uri())
    drawn = tab.locator("body[data-drawn]").get_attribute("data-drawn")
    tab.close()
    return float(str(drawn)) / 1000


def main(python: str, llama_steps: int) -> int:
    workloads = {
        "Llama-7B, 3 steps": llama_script(3),
        f"Llama-7B, {llama_steps:,} steps": llama_script(llama_steps),
        "a small model, 10,000 steps, each of another shape": LONG_RUN,
    }
    print(f"Each page's size and first frame (targets: {LARGEST_PAGE / 1e6:.0f} MB and {SLOWEST_DRAW:.0f} s)")
    print("| Run | Page | Drawn in | Written in | Against the text report |\n|---|---|---|---|---|")
    has_missed = False
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        folder, page = Path(scratch, "run"), Path(scratch, "page.html")
        for name, program in workloads.items():
            record(folder, *program, python=python)
            text, _ = measure(MEMTRACE, "report", folder)
            written, _ = measure(MEMTRACE, "report", folder, "--html", page)
            size = page.stat().st_size
            drawn = statistics.median(time_to_draw(browser, page) for _ in range(ROUNDS))
            times = f"{drawn:.2f} s | {written:.1f} s | {written / text:.1f} times"
            print(f"| {name} | {size / 1e6:.1f} MB | {times} |", flush=True)
            has_missed |= size > LARGEST_PAGE or drawn > SLOWEST_DRAW
    return int(has_missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter that has PyTorch")
    parser.add_argument("--llama-steps", type=int, default=10_000, metavar="N")
    sys.exit(main(**vars(parser.parse_args())))
