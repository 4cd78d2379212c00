// A timeline that can be zoomed and panned, and on which a moment is chosen.
import { coverageWords, isThinned } from "page/coverage.js";
import { clamp, dim, el, onKeys, percentOf } from "page/dom.js";
import { PLOT_MARGIN, paintOverview, paintPlot } from "page/plot.js";
import { roleTerms } from "page/terms.js";
import { onThemeChange } from "page/theme.js";
import { figures, hideTooltip, showTooltip, termFigures } from "page/tooltip.js";
import { momentWords, sizeWords, timeWords, whenWords } from "page/words.js";

const FEWEST_IN_VIEW = 8;
const LEAST_DRAG = 5;
const REACH = 3; // pixels from the pointer, within which a peak is taken
const KEY_STEPS = 200; // across the view

export const TIMELINE_HINT =
  "Click to choose a moment, drag to zoom, and Shift-drag or drag the overview to pan. " +
  "Keys: ← → choose, + − zoom, Shift ← → pan, 0 resets.";

function lineKey(kind, text) {
  return el("span", {}, el("span", { class: `line ${kind}` }), text);
}

/** Calls `onMove` with each event of a drag, and `onEnd` with its last. */
function followDrag(element, event, onMove, onEnd) {
  const listening = new AbortController();
  element.setPointerCapture(event.pointerId);
  element.addEventListener("pointermove", onMove, { signal: listening.signal });
  element.addEventListener("pointerup", onEnd, { signal: listening.signal });
  element.addEventListener("lostpointercapture", () => listening.abort(), { signal: listening.signal });
}

export class Timeline {
  /** `onChoose` gets each chosen point. `top`, if given, fixes the scale. */
  constructor(history, name, onChoose, top) {
    Object.assign(this, {
      history,
      onChoose,
      top,
      view: { from: 0, to: history.end },
      point: history.bookmarks[0].point,
    });
    this.canvas = el("canvas");
    this.overview = el("canvas");
    [this.marker, this.hover, this.brush] = ["marker", "hover", "brush"].map((kind) =>
      el("div", { class: kind, hidden: true }),
    );
    this.lens = el("div", { class: "lens" });
    const inset = ["top", "right", "bottom", "left"].map((side) => `${PLOT_MARGIN[side]}px`).join(" ");
    this.surface = el(
      "div",
      {
        class: "surface",
        style: { inset },
        tabindex: 0,
        role: "slider",
        "aria-label": name,
        "aria-valuemin": 0,
        "aria-valuemax": history.changes,
      },
      this.brush,
      this.hover,
      this.marker,
    );
    this.track = el(
      "div",
      { class: "overview", style: { margin: `0 ${PLOT_MARGIN.right}px 0 ${PLOT_MARGIN.left}px` } },
      this.overview,
      this.lens,
    );
    this.element = el(
      "div",
      { class: "timeline" },
      el("div", { class: "plot" }, this.canvas, this.surface),
      this.track,
    );
    this.processKey = lineKey("dotted", "nvidia-smi");
    this.footnote = el(
      "div",
      { class: "toolbar hint" },
      el("p", { class: "coverage dim" }, coverageWords(history)),
      el("span", { class: "line-key" }, lineKey("solid", "reserved"), this.processKey),
    );
    this.controls = [this.momentMenu(), this.zoomButtons()];
    this.listen();
    this.placeMarker();
  }

  momentMenu() {
    const bookmarks = [...this.history.bookmarks].sort(
      (a, b) => /^\d/.test(a.name) - /^\d/.test(b.name) || a.point - b.point,
    );
    this.menu = el(
      "select",
      { onchange: () => this.choose(this.history.bookmark(this.menu.value).point) },
      el("option", { value: "", disabled: true, hidden: true }, "as chosen"),
      bookmarks.map(({ name }) => el("option", { value: name }, momentWords(name))),
    );
    this.menu.value = this.history.bookmarks[0].name;
    return el("label", {}, dim("Moment "), this.menu);
  }

  zoomButtons() {
    const button = (text, label, onclick) =>
      el("button", { type: "button", "aria-label": label, title: label, onclick }, text);
    return el(
      "div",
      { class: "switcher" },
      button("+", "Zoom in", () => this.zoom(0.5)),
      button("−", "Zoom out", () => this.zoom(2)),
      this.history.gpu.hasSteps && button("Step", "Show the chosen moment's step", () => this.showStep()),
      button("All", "Show the whole run", () => this.show(0, this.history.end)),
    );
  }

  listen() {
    const repaint = () => {
      if (!this.element.isConnected) return;
      paintOverview(this.overview, this.history, isThinned(this.history));
      this.paint();
    };
    new ResizeObserver(repaint).observe(this.element);
    onThemeChange(repaint);
    this.surface.addEventListener("pointermove", (event) => !event.buttons && this.describe(event));
    this.surface.addEventListener("pointerleave", () => this.forgetHover());
    this.surface.addEventListener(
      "pointerdown",
      (event) => event.button === 0 && (event.shiftKey ? this.beginPan(event) : this.beginBrush(event)),
    );
    this.surface.addEventListener("dblclick", () => this.show(0, this.history.end));
    this.surface.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.track.addEventListener("pointerdown", (event) => this.beginOverviewDrag(event));
    onKeys(this.surface, {
      ArrowLeft: () => this.advance(-1),
      ArrowRight: () => this.advance(1),
      "Shift+ArrowLeft": () => this.pan(-this.span / 4),
      "Shift+ArrowRight": () => this.pan(this.span / 4),
      Home: () => this.choose(0),
      End: () => this.choose(this.history.length - 1),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => this.show(0, this.history.end),
    });
  }

  get span() {
    return this.view.to - this.view.from;
  }

  xOf(event) {
    const box = this.surface.getBoundingClientRect();
    return this.view.from + clamp((event.clientX - box.left) / box.width, 0, 1) * this.span;
  }

  leftOf(x) {
    return percentOf(x - this.view.from, this.span);
  }

  /** The highest point within reach of the pointer. */
  pointNear(event) {
    const { history } = this;
    const [x, reach] = [this.xOf(event), (REACH * this.span) / this.surface.clientWidth];
    let best = history.pointAt(x);
    if (history.isThinnedAfter(best) && history.x[best + 1] - x < x - history.x[best]) best++;
    for (let point = history.pointAt(x - reach); point < history.length && history.x[point] <= x + reach; point++) {
      if (history.x[point] >= x - reach && history.allocated[point] > history.allocated[best]) best = point;
    }
    return best;
  }

  words(point) {
    const { history } = this;
    const range = history.rangeAt(point);
    if (!history.gpu.hasPhases) return range ?? `change ${history.change[point]} of ${history.changes}`;
    return `${whenWords(history.stateAt(point))}${range ? ` (${range})` : ""}`;
  }

  describe(event) {
    const { history } = this;
    const point = this.pointNear(event);
    this.hover.hidden = !this.isInView(point);
    this.hover.style.left = this.leftOf(history.middleOf(point));
    showTooltip(event.clientX, event.clientY, [
      el("div", {}, el("b", {}, this.words(point)), dim(` at ${timeWords(history.milliseconds[point])}`)),
      history.oomRequest[point] > 0 &&
        el("div", { class: "alarm" }, `Out of memory: ${sizeWords(history.oomRequest[point])} requested`),
      figures([
        ["allocated", sizeWords(history.allocated[point])],
        ["reserved", sizeWords(history.reserved[point])],
      ]),
      termFigures(roleTerms(history.stateAt(point).roles)),
      !history.full[point] && dim(`Not held in full: a click goes to ${this.words(history.nearestFull(point))}.`),
    ]);
  }

  forgetHover() {
    this.hover.hidden = true;
    hideTooltip();
  }

  beginBrush(start) {
    const isDrag = (event) => Math.abs(event.clientX - start.clientX) >= LEAST_DRAG;
    const ends = (event) => [this.xOf(start), this.xOf(event)].sort((a, b) => a - b);
    followDrag(
      this.surface,
      start,
      (event) => {
        const [from, to] = ends(event);
        this.forgetHover();
        this.brush.hidden = !isDrag(event);
        Object.assign(this.brush.style, { left: this.leftOf(from), width: percentOf(to - from, this.span) });
      },
      (event) => {
        this.brush.hidden = true;
        if (isDrag(event)) this.show(...ends(event));
        else this.choose(this.history.nearestFull(this.pointNear(event)));
      },
    );
  }

  beginPan(start) {
    const { from, to } = this.view;
    const move = (event) => {
      const shift = ((start.clientX - event.clientX) * (to - from)) / this.surface.clientWidth;
      this.show(from + shift, to + shift);
    };
    followDrag(this.surface, start, move, move);
  }

  beginOverviewDrag(start) {
    const box = this.track.getBoundingClientRect();
    const xAt = (event) => ((event.clientX - box.left) / box.width) * this.history.end;
    const grip = start.target === this.lens ? xAt(start) - this.view.from : this.span / 2;
    const move = (event) => this.pan(xAt(event) - grip - this.view.from);
    followDrag(this.track, start, move, move);
  }

  // A plain wheel is left to scroll the page. A pinch arrives as a wheel with Ctrl.
  onWheel(event) {
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(clamp(event.deltaY / 100, -0.5, 0.5)), this.xOf(event));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
      this.pan((event.deltaX * this.span) / this.surface.clientWidth);
    else return;
    event.preventDefault();
  }

  isInView(point) {
    const x = this.history.middleOf(point);
    return x >= this.view.from && x <= this.view.to;
  }

  zoom(
    factor,
    around = this.isInView(this.point) ? this.history.middleOf(this.point) : this.view.from + this.span / 2,
  ) {
    const allowed = Math.max(factor, Math.min(1, FEWEST_IN_VIEW / this.span));
    this.show(around - (around - this.view.from) * allowed, around + (this.view.to - around) * allowed);
  }

  showStep() {
    const { step, x } = this.history;
    const [first, last] = [step.indexOf(step[this.point]), step.lastIndexOf(step[this.point])];
    this.show(x[first], this.history.isThinnedAfter(last) ? x[last] + 1 : x[last + 1]);
  }

  pan(shift) {
    this.show(this.view.from + shift, this.view.to + shift);
  }

  show(from, to) {
    const span = Math.min(Math.max(to - from, FEWEST_IN_VIEW), this.history.end);
    const start = clamp(from, 0, this.history.end - span);
    this.view = { from: start, to: start + span };
    this.forgetHover();
    this.paint();
  }

  advance(direction) {
    const { history } = this;
    const far = history.pointAt(history.x[this.point] + (direction * this.span) / KEY_STEPS);
    const next = direction > 0 ? Math.max(far, this.point + 1) : Math.min(far, this.point - 1);
    this.choose(history.nextFull(next, direction) ?? this.point);
  }

  choose(point) {
    this.point = point;
    if (this.history.bookmark(this.menu.value)?.point !== point) {
      this.menu.value = this.history.bookmarks.find((bookmark) => bookmark.point === point)?.name ?? "";
    }
    if (!this.isInView(point)) this.pan(this.history.middleOf(point) - this.view.from - this.span / 2);
    this.placeMarker();
    this.onChoose(point);
  }

  placeMarker() {
    const { history, point } = this;
    this.marker.hidden = !this.isInView(point);
    this.marker.style.left = this.leftOf(history.middleOf(point));
    this.marker.style.setProperty("--level", percentOf(history.allocated[point], this.scale));
    this.surface.setAttribute("aria-valuenow", history.change[point]);
    this.surface.setAttribute("aria-valuetext", `${this.words(point)}: ${sizeWords(history.allocated[point])}`);
  }

  paint() {
    const { history, view } = this;
    const { top, showsProcess } = paintPlot(this.canvas, history, view, this.top);
    this.scale = top;
    this.processKey.hidden = !showsProcess;
    Object.assign(this.lens.style, {
      left: percentOf(view.from, history.end),
      width: percentOf(this.span, history.end),
    });
    this.lens.hidden = this.span >= history.end;
    Object.assign(this.element.dataset, view);
    this.placeMarker();
  }
}
