// Draws a tree with its root at the top, each node as wide as its bytes.
import { DATA } from "page/data.js";
import { dim, el, fill, onKeys, percentOf } from "page/dom.js";
import { largestFirst, paintOf, roleTerms } from "page/terms.js";
import { figures, hideTooltip, termFigures, withTooltip } from "page/tooltip.js";
import { changeWords, countWords, shareWords, sizeWords } from "page/words.js";

const ROW_HEIGHT = 25;
const LEAST_DRAWN = 1 / 800; // of the width
const LEAST_LABELLED = 1 / 50;

function gradientOf(terms, whole) {
  let sum = 0;
  const stops = largestFirst(terms).map(
    ({ name, bytes }) => `${paintOf(name)} ${percentOf(sum, whole)} ${percentOf((sum += bytes), whole)}`,
  );
  return `linear-gradient(90deg, ${[...stops, "transparent 0"].join(", ")})`;
}

const AS_LIVE = {
  amount: (node) => sizeWords(node.change),
  style: (node) => ({
    "--tint": paintOf(DATA.roles[node.mainRole].name),
    "--split": gradientOf(roleTerms(node.roles), node.change),
  }),
  figures: (node, root) => [
    el(
      "div",
      {},
      el("b", {}, sizeWords(node.change)),
      ` in ${countWords(node.counts[1], "tensor")}`,
      dim(` · ${shareWords(node.change, root.change)}`),
    ),
    termFigures(roleTerms(node.roles)),
  ],
};

function tintOfChange({ change, weight }) {
  const strength = percentOf(Math.abs(change), weight);
  return `color-mix(in srgb, ${paintOf(change > 0 ? "more" : "less")} ${strength}, var(--same))`;
}

const AS_CHANGE = {
  amount: (node) => changeWords(node.change),
  style: (node) => ({
    "--tint": tintOfChange(node),
    "--split": gradientOf(
      [
        { name: "less", bytes: node.shrunk },
        { name: "more", bytes: node.grown },
      ],
      node.weight,
    ),
  }),
  figures: (node) => [
    figures([
      ["first run", sizeWords(node.bytes[0])],
      ["second run", sizeWords(node.bytes[1])],
      [el("b", {}, "change"), el("b", {}, changeWords(node.change))],
    ]),
    termFigures(roleTerms(node.roles), changeWords),
  ],
};

export class Flamegraph {
  /** `onZoom` gets the node that is to fill the width. */
  constructor(isDiff, onZoom) {
    this.look = isDiff ? AS_CHANGE : AS_LIVE;
    this.onZoom = onZoom;
    this.element = el("div", { class: "flamegraph", role: "tree", "aria-label": "Flamegraph" });
    const sibling = (offset) => {
      const row = [...this.drawn.keys()].filter((node) => node.depth === this.focused.depth);
      return row[row.indexOf(this.focused) + offset];
    };
    onKeys(this.element, {
      ArrowUp: () => this.focus(this.focused.parent),
      ArrowDown: () => this.focus(this.focused.children.find((child) => this.drawn.has(child))),
      ArrowLeft: () => this.focus(sibling(-1)),
      ArrowRight: () => this.focus(sibling(1)),
      Enter: () => onZoom(this.focused),
      " ": () => onZoom(this.focused),
      Escape: () => onZoom(this.focused.lineage[0]),
    });
  }

  focus(node, options) {
    if (!this.drawn.has(node)) return;
    this.drawn.get(this.focused)?.setAttribute("tabindex", -1);
    this.focused = node;
    this.drawn.get(node).setAttribute("tabindex", 0);
    this.drawn.get(node).focus(options);
  }

  frameFor(node, root, left, width, isAbove) {
    const { label, detail, title, isNative, isTensor } = node.step;
    const text =
      isTensor && this.look === AS_LIVE && node.counts[1] > 1 ? `${label} × ${countWords(node.counts[1])}` : label;
    const classes = { frame: true, above: isAbove, native: isNative, match: node.isMatch, faded: !node.hasMatch };
    const frame = el(
      "div",
      {
        class: Object.keys(classes)
          .filter((name) => classes[name])
          .join(" "),
        role: "treeitem",
        tabindex: -1,
        "aria-level": node.depth + 1,
        "aria-label": [text, detail, this.look.amount(node)].filter(Boolean).join(", "),
        "data-bytes": node.change,
        style: {
          left: percentOf(left, 1),
          width: percentOf(width, 1),
          top: `${node.depth * ROW_HEIGHT}px`,
          ...this.look.style(node),
        },
        onclick: () => this.onZoom(node),
      },
      width >= LEAST_LABELLED && [
        el("span", { class: "label" }, text, detail && dim(` ${detail}`)),
        el("span", { class: "amount" }, this.look.amount(node)),
      ],
    );
    return withTooltip(frame, () => [
      el("div", {}, el("b", {}, label)),
      title && el("div", { class: "dim" }, title),
      this.look.figures(node, root),
    ]);
  }

  /** `top` fills the width, under its callers. */
  draw(top) {
    const hadFocus = this.element.contains(document.activeElement);
    const [root] = top.lineage;
    this.drawn = new Map();
    let rows = 0;
    const place = (node, depth, left, width, isAbove) => {
      node.depth = depth;
      rows = Math.max(rows, depth + 1);
      this.drawn.set(node, this.frameFor(node, root, left, width, isAbove));
      for (const child of isAbove ? [] : node.children) {
        const share = child.weight / top.weight;
        if (share >= LEAST_DRAWN) place(child, depth + 1, left, share, false);
        left += share;
      }
    };
    top.lineage.forEach((node, depth) => place(node, depth, 0, 1, node !== top));
    hideTooltip();
    fill(this.element, [...this.drawn.values()]).style.height = `${rows * ROW_HEIGHT}px`;
    this.focused = top;
    this.drawn.get(top).setAttribute("tabindex", 0);
    if (hadFocus) this.focus(top, { preventScroll: true });
  }
}
