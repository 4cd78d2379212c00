// Paints a timeline on a canvas.
import { Columns } from "page/columns.js";
import { DATA } from "page/data.js";
import { STACKING } from "page/terms.js";
import { colourOf } from "page/theme.js";
import { sizeWords } from "page/words.js";

export const PLOT_MARGIN = { left: 64, right: 8, top: 20, bottom: 42 };
const STRIP_HEIGHT = 17;

// A line further above the data than this would flatten it, and is left out.
const FARTHEST_LIMIT = 1.7;

const SHORT_PHASES = { forward: "fwd", backward: "bwd", optimizer: "opt" };

/** Sizes a canvas to its box, and gives a pen whose units are CSS pixels. */
function penFor(canvas) {
  const scale = window.devicePixelRatio;
  canvas.width = Math.max(1, Math.round(canvas.clientWidth * scale));
  canvas.height = Math.max(1, Math.round(canvas.clientHeight * scale));
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

function trace(pen, heights, yOf) {
  for (let column = 0; column < heights.length; column++) {
    if (heights[column] === heights[column - 1] && heights[column] === heights[column + 1]) continue;
    pen.lineTo(column, yOf(heights[column]));
    pen.lineTo(column + 1, yOf(heights[column]));
  }
}

function fillUnder(pen, heights, yOf, colour) {
  pen.beginPath();
  pen.moveTo(0, yOf(0));
  trace(pen, heights, yOf);
  pen.lineTo(heights.length, yOf(0));
  pen.fillStyle = colourOf(colour);
  pen.fill();
}

function stroke(pen, colour, dashes, draw) {
  pen.beginPath();
  draw();
  pen.strokeStyle = colourOf(colour);
  pen.setLineDash(dashes);
  pen.stroke();
}

function rule(pen, colour, dashes, [x1, y1], [x2, y2]) {
  stroke(pen, colour, dashes, () => {
    pen.moveTo(Math.floor(x1) + 0.5, Math.floor(y1) + 0.5);
    pen.lineTo(Math.floor(x2) + 0.5, Math.floor(y2) + 0.5);
  });
}

function write(pen, text, x, y, colour, align) {
  pen.fillStyle = colourOf(colour);
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

// The top layer is painted first, and each reaches the floor, so that no seam shows between two.
function paintLayers(pen, columns, yOf) {
  const { history } = columns;
  let heights = new Float64Array(columns.count);
  const layers = STACKING.map((role) => ({ role, heights: (heights = columns.stacked(history.roles[role], heights)) }));
  fillUnder(pen, columns.reserved, yOf, "cache");
  layers.reverse().forEach((layer, i) => {
    const below = layers[i + 1]?.heights;
    if (layer.heights.some((bytes, column) => bytes > (below?.[column] ?? 0)))
      fillUnder(pen, layer.heights, yOf, DATA.roles[layer.role].name);
  });
}

function paintSizeAxis(pen, width, top, yOf) {
  const interval = 2 ** Math.ceil(Math.log2(Math.max(top / 7, 1)));
  for (let bytes = 0; bytes <= top; bytes += interval) {
    rule(pen, "grid", [], [0, yOf(bytes)], [width, yOf(bytes)]);
    write(pen, bytes ? sizeWords(bytes).replace(/\.0+ /, " ") : "0", -8, yOf(bytes), "dim", "right");
  }
}

function processOf(columns) {
  const { libraries, context, unexplained } = columns.history;
  return [libraries, context, unexplained].reduce((below, series) => columns.stacked(series, below), columns.reserved);
}

function paintCapacity(pen, { history, count }, top, yOf) {
  const { capacity } = history.gpu;
  if (capacity === null) return;
  const isShown = capacity <= top;
  if (isShown) rule(pen, "ink", [6, 4], [0, yOf(capacity)], [count, yOf(capacity)]);
  const label = `capacity ${sizeWords(capacity)}`;
  if (isShown) write(pen, label, 2, yOf(capacity) - 8, "ink", "left");
  else write(pen, `${label} ↑`, 2, -8, "dim", "left");
}

/** `labelsOf` gives a stretch's names, longest first. One whose key is null is left empty. */
function paintStrip(pen, stretches, y, labelsOf) {
  stretches.forEach(({ key, start, end }) => {
    if (key === null) return;
    const labels = labelsOf(key);
    pen.fillStyle = colourOf("strip");
    pen.fillRect(start, y, Math.max(end - start - 1, 1), STRIP_HEIGHT);
    const fitting = labels.find((text) => text && pen.measureText(text).width + 4 < end - start);
    if (fitting) write(pen, fitting, (start + end) / 2, y + STRIP_HEIGHT / 2 + 1, "ink", "center");
  });
}

function roundInterval(range, most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(range / most, 1)));
  return power * [1, 2, 5, 10].find((factor) => range / (power * factor) <= most);
}

// Where there are too many steps to give each a box, only round numbers are marked.
function paintStepTicks(pen, steps, width, y) {
  const interval = roundInterval(steps[steps.length - 1].key - steps[0].key, width / 100);
  steps.forEach(({ key, start }, i) => {
    const round = Math.floor(key / interval) * interval;
    if (i === 0 || round <= steps[i - 1].key) return;
    rule(pen, "dim", [], [start, y - 2], [start, y + 2]);
    const text = `step ${round.toLocaleString("en")}`;
    write(pen, text, Math.min(start, width - pen.measureText(text).width / 2), y + 11, "dim", "center");
  });
}

function paintSteps(pen, columns, floor) {
  const { history, count } = columns;
  if (!history.gpu.hasSteps) {
    const ranges = columns.stretches((point) => history.rangeAt(point));
    paintStrip(pen, ranges, floor + 4, (range) => [range]);
    const y = floor + 14 + (ranges.some(({ key }) => key) ? STRIP_HEIGHT : 0);
    write(pen, "allocations and frees, in order →", count / 2, y, "dim", "center");
    return;
  }
  const steps = columns.stretches((point) => history.step[point]);
  if (steps.length > count / 30) {
    paintStepTicks(pen, steps, count, floor + 3);
    return;
  }
  steps.slice(1).forEach(({ start }) => rule(pen, "boundary", [], [start, 0], [start, floor]));
  // Recomputation comes and goes within backward, and between thinned points the phase is unknown.
  const phaseOf = (point) =>
    history.isThinnedAfter(point) ? null : DATA.phases[history.phase[point]].replace("recompute", "backward");
  paintStrip(pen, columns.stretches(phaseOf), floor + 4, (phase) => [phase, SHORT_PHASES[phase]]);
  paintStrip(pen, steps, floor + 5 + STRIP_HEIGHT, (step) => [`step ${step}`, `${step}`]);
}

function paintOoms(pen, history, view, width, floor) {
  const places = new Set();
  for (let point = history.pointAt(view.from); point < history.length && history.x[point] <= view.to; point++) {
    const x = Math.floor(((history.middleOf(point) - view.from) / (view.to - view.from)) * width);
    if (history.oomRequest[point] && x >= 0 && x <= width) places.add(x);
  }
  for (const x of places) {
    rule(pen, "alarm", [], [x, -4], [x, floor]);
    write(pen, "▼", x + 0.5, -8, "alarm", "center");
  }
  const first = Math.min(...places);
  if (places.size > 0 && first > 240) write(pen, "out of memory", first - 9, -8, "alarm", "right");
}

function topFor(columns) {
  const reserved = Math.max(1, ...columns.reserved);
  const limits = [1.04 * Math.max(...processOf(columns)), columns.history.gpu.capacity];
  return Math.max(1.08 * reserved, ...limits.filter((bytes) => bytes < FARTHEST_LIMIT * reserved));
}

/** One scale for several runs, so that their heights compare. */
export function commonTop(histories) {
  return Math.max(...histories.map((history) => topFor(new Columns(history, 0, history.end, 1000))));
}

/** Gives the bytes at the top of the plot, which follow what is in view unless `top` fixes them. */
export function paintPlot(canvas, history, view, top) {
  const pen = penFor(canvas);
  const width = Math.max(1, canvas.clientWidth - PLOT_MARGIN.left - PLOT_MARGIN.right);
  const floor = canvas.clientHeight - PLOT_MARGIN.top - PLOT_MARGIN.bottom;
  const columns = new Columns(history, view.from, view.to, width);
  top = top ?? topFor(columns);
  const yOf = (bytes) => floor * (1 - bytes / top);
  const process = processOf(columns);
  const showsProcess = Math.max(...process) <= top && history.context.some(Boolean);
  pen.translate(PLOT_MARGIN.left, PLOT_MARGIN.top);
  paintSizeAxis(pen, width, top, yOf);
  paintLayers(pen, columns, yOf);
  stroke(pen, "dim", [], () => trace(pen, columns.reserved, yOf));
  if (showsProcess) stroke(pen, "dim", [2, 3], () => trace(pen, process, yOf));
  paintCapacity(pen, columns, top, yOf);
  paintSteps(pen, columns, floor);
  paintOoms(pen, history, view, width, floor);
  return { top, showsProcess };
}

/** The whole run in outline. Under that of a thinned run, a mark shows each moment that is held in full. */
export function paintOverview(canvas, history, isThinned) {
  const pen = penFor(canvas);
  const [width, floor] = [Math.max(1, canvas.clientWidth), canvas.clientHeight - (isThinned ? 6 : 0)];
  const heights = new Columns(history, 0, history.end, width).stacked(history.allocated, new Float64Array(width));
  const top = Math.max(1, ...heights);
  fillUnder(pen, heights, (bytes) => floor - ((floor - 2) * bytes) / top, "context");
  const marked = new Set();
  for (let point = 0; isThinned && point < history.length; point++) {
    if (history.full[point]) marked.add(Math.floor((history.x[point] / history.end) * width));
  }
  pen.fillStyle = colourOf("ink");
  marked.forEach((x) => pen.fillRect(x, floor + 2, 1, 4));
}
