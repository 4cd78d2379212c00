// From one run's moment to the other's, role by role: first what was saved, then what was added.
import { splitBar } from "page/bar.js";
import { el, percentOf } from "page/dom.js";
import { largestFirst, paintOf, roleTerms, termLabel } from "page/terms.js";
import { changeWords, sized } from "page/words.js";

export function waterfall(first, second, changes) {
  const whole = Math.max(first.allocated, second.allocated);
  const terms = largestFirst(roleTerms(changes));
  // The two kinds of weights meet in the middle, since one often just becomes the other.
  const turnOf = ({ isWeights, bytes }) => Math.sign(bytes) * (isWeights ? 1 : 2);
  let level = first.allocated;
  const link = (bytes) => el("span", { class: "link", style: { left: percentOf(bytes, whole) } });
  const row = (attributes, label, figure, ...drawing) =>
    el(
      "tr",
      attributes,
      el("th", { scope: "row" }, label),
      el("td", { class: "figure" }, figure),
      el("td", { class: "wide" }, el("div", { class: "fall" }, drawing)),
    );
  const stepRow = ({ name, bytes }) => {
    const style = {
      left: percentOf(Math.min(level, level + bytes), whole),
      width: percentOf(Math.abs(bytes), whole),
      background: paintOf(name),
    };
    level += bytes;
    return row(
      { "data-term": name },
      termLabel(name),
      sized(bytes, changeWords),
      el("span", { class: `step ${bytes < 0 ? "down" : "up"}`, style }),
      link(level),
    );
  };
  const totalRow = (label, state, ...more) =>
    row({ class: "total" }, label, sized(state.allocated), splitBar(roleTerms(state.roles), whole), more);
  return el(
    "table",
    { id: "waterfall", class: "bars", "aria-label": "From the first run to the second, by role" },
    el(
      "tbody",
      {},
      totalRow("First", first, link(first.allocated)),
      terms.sort((a, b) => turnOf(a) - turnOf(b)).map(stepRow),
      totalRow("Second", second),
    ),
  );
}
