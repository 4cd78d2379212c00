"""Opens memtrace's pages in Debian's Chromium, and reads what they show."""

import re
from collections import Counter

from harness import memtrace

UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
LARGEST_PAGE = 5_000_000


def write_page(folder, *arguments):
    path = folder / "page.html"
    memtrace(*arguments, "--html", path)
    assert path.stat().st_size <= LARGEST_PAGE
    return path


def assert_reads_as(text, exact):
    """That a rounded size is the nearest to the bytes that its digits can give."""
    sign, number, unit = re.fullmatch(r"([+\u2212]?)([\d.]+) (\w+)", text).groups()
    half_a_digit = UNITS[unit] / 10 ** len(number.partition(".")[2]) / 2
    assert abs(float(number) * UNITS[unit] - abs(exact)) <= half_a_digit * 1.001, (text, exact)
    assert (sign == "\u2212") == (exact < 0), (text, exact)


class Page:
    def __init__(self, tab, path):
        self.tab, self.complaints = tab, []
        self.listeners = {
            "console": lambda message: self.complaints.append(message.text),
            "pageerror": lambda error: self.complaints.append(error),
            "dialog": lambda dialog: (self.complaints.append(dialog.message), dialog.dismiss()),
            "request": lambda request: request.url == path.as_uri() or self.complaints.append(request.url),
        }
        for event, listener in self.listeners.items():
            tab.on(event, listener)
        tab.set_default_timeout(20_000)
        tab.goto(path.as_uri())
        assert not self.complaints
        tab.wait_for_selector(".timeline[data-to]")

    def leave(self):
        """Leaves the tab blank, for another page."""
        self.tab.goto("about:blank")
        self.tab.mouse.move(-1, -1)  # Off the next page, as in a new tab.
        for event, listener in self.listeners.items():
            self.tab.remove_listener(event, listener)

    def __getitem__(self, selector):
        return self.tab.locator(selector)

    def press(self, name):
        self.tab.get_by_role("button", name=name, exact=True).first.click()

    def tick(self, label, checked=True):
        self.tab.get_by_label(label).set_checked(checked)

    def keys(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def size(self, selector):
        size = self[f"{selector} .size"].first
        assert_reads_as(size.inner_text(), int(size.get_attribute("data-bytes")))
        return int(size.get_attribute("data-bytes"))

    def terms(self, selector):
        """A legend's or a waterfall's."""
        shown = self[f"{selector} [data-term]:has(.size)"].evaluate_all(
            """rows => rows.map(row => [row.dataset.term, row.querySelector(".size")])
                .map(([name, size]) => [name, size.textContent, Number(size.dataset.bytes)])"""
        )
        for _, text, exact in shown:
            assert_reads_as(text, exact)
        return {name: exact for name, _, exact in shown if exact}

    def table(self, kind):
        """Every row, with sizes as their bytes."""
        self.press(kind)
        while self[".more"].count():
            self[".more"].click()
        return self["#tables"].evaluate(
            """tables => {
                const titles = [...tables.querySelectorAll("th")].map(cell => cell.textContent);
                const value = cell => Number(cell.querySelector(".size")?.dataset.bytes ?? NaN);
                return [...tables.querySelectorAll("tbody tr")].map(row => Object.fromEntries([...row.cells]
                    .map((cell, i) => [titles[i], isNaN(value(cell)) ? cell.textContent : value(cell)])));
            }"""
        )

    def frames(self, level=None):
        """The bytes of the flamegraph's frames, by label."""
        shown = self[f".frame[aria-level='{level}']" if level else ".frame"].evaluate_all(
            "frames => frames.map(frame => [frame.ariaLabel, Number(frame.dataset.bytes)])"
        )
        return summed((label.rpartition(", ")[0], size) for label, size in shown)

    def frame(self, text):
        return self[".frame"].filter(has_text=text).first

    def view(self):
        timeline = self[".timeline"].first
        return tuple(float(timeline.get_attribute(f"data-{end}")) for end in ("from", "to"))

    def on_timeline(self, share):
        """The place that is that share of the way along."""
        self[".surface"].first.scroll_into_view_if_needed()
        box = self[".surface"].first.bounding_box()
        return box["x"] + share * box["width"], box["y"] + box["height"] / 2

    def drag(self, start, end):
        self.tab.mouse.move(*start)
        self.tab.mouse.down()
        self.tab.mouse.move(*end, steps=3)
        self.tab.mouse.up()

    def painted_heights(self, name):
        """For each column of the first timeline, how far up the plot that colour reaches, as a share."""
        return self[".plot"].first.evaluate(
            """(plot, name) => {
                const [canvas, area] = plot.children;
                const wanted = getComputedStyle(plot).getPropertyValue(`--${name}`).match(/\\w\\w/g);
                const [width, height] = [area.offsetWidth, area.offsetHeight];
                const copy = new OffscreenCanvas(width, height).getContext("2d");
                copy.drawImage(canvas, -area.offsetLeft, -area.offsetTop);
                const { data } = copy.getImageData(0, 0, width, height);
                const isIt = at => wanted.every((hex, i) => data[4 * at + i] === parseInt(hex, 16));
                return Array.from({ length: width }, (_, x) => {
                    const y = Array.from({ length: height }).findIndex((_, row) => isIt(row * width + x));
                    return y < 0 ? 0 : 1 - y / height;
                });
            }""",
            name,
        )


def summed(pairs):
    totals = Counter()
    for key, size in pairs:
        totals[key] += size
    return {key: size for key, size in totals.items() if size}


def terms_of(moment):
    return {name: size for name, size in (moment["roles"] | moment["overhead"]).items() if size}


def assert_shows(page, moment):
    """That the chosen moment's legend, flamegraph and tensors are those of a moment of --json."""
    assert page.size("#flamegraph h2") == moment["allocated"] == page.frames(1).get("all tensors", 0)
    assert page.terms("#chosen") == terms_of(moment)
    rows = page.table("Tensors")
    shown = [((row["Role"], row["Dtype"], row["Shape"]), row) for row in rows]
    expected = [
        (
            (row["role"], row["dtype"] or "", "unknown shape" if row["shape"] is None else str(row["shape"])),
            row,
        )
        for row in moment["tensors"]
    ]
    assert summed((key, row["Size"]) for key, row in shown) == summed(
        (key, row["bytes"]) for key, row in expected
    )
    assert sum(int(row["Count"].replace(",", "")) for row in rows) == sum(row["count"] for _, row in expected)
