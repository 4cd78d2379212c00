// One tooltip, for the pointer and for the keyboard's focus.
import { clamp, el, fill } from "page/dom.js";
import { largestFirst, termLabel } from "page/terms.js";
import { sizeWords } from "page/words.js";

const TOOLTIP_OFFSET = 14;
const tooltip = el("div", { id: "tooltip", role: "tooltip", hidden: true });
document.body.append(tooltip);

export function hideTooltip() {
  tooltip.hidden = true;
}

export function showTooltip(x, y, content) {
  fill(tooltip, content).hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const { clientWidth, clientHeight } = document.documentElement;
  const left = x + TOOLTIP_OFFSET + width < clientWidth ? x + TOOLTIP_OFFSET : x - TOOLTIP_OFFSET - width;
  const top = y + TOOLTIP_OFFSET + height < clientHeight ? y + TOOLTIP_OFFSET : y - TOOLTIP_OFFSET - height;
  tooltip.style.translate = `${clamp(left, 0, clientWidth)}px ${clamp(top, 0, clientHeight)}px`;
}

/** `describe` gives the content when it is wanted. */
export function withTooltip(element, describe) {
  element.addEventListener("pointermove", (event) => showTooltip(event.clientX, event.clientY, describe()));
  element.addEventListener("pointerleave", hideTooltip);
  element.addEventListener("blur", hideTooltip);
  element.addEventListener("focus", () =>
    requestAnimationFrame(() => {
      // once it has been scrolled to
      const box = element.getBoundingClientRect();
      if (element.matches(":focus-visible")) showTooltip(box.left, box.bottom - TOOLTIP_OFFSET / 2, describe());
    }),
  );
  return element;
}

/** A tooltip's lines, from pairs of a label and a figure. */
export function figures(pairs) {
  return el(
    "div",
    { class: "figures" },
    pairs.map((pair) => pair.map((cell) => el("span", {}, cell))),
  );
}

export function termFigures(terms, words = sizeWords) {
  return figures(largestFirst(terms).map(({ name, bytes }) => [termLabel(name), words(bytes)]));
}

document.addEventListener("keydown", (event) => event.key === "Escape" && hideTooltip());
document.addEventListener("scroll", hideTooltip);
