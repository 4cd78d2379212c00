// Every GPU of a job, side by side.
import { splitBar, termsOnCard } from "./bar.js";
import { dim, el, panel } from "./dom.js";
import { sumOf } from "./terms.js";
import { countWords, sized, whenWords } from "./words.js";

function rankRow(gpu, whole, isShown, onChoose) {
  const name = `rank ${gpu.rank}, GPU ${gpu.device}`;
  const label = gpu.history
    ? el("button", { type: "button", "aria-pressed": String(isShown), onclick: () => onChoose(gpu) }, name)
    : name;
  return el(
    "tr",
    {},
    el("th", { scope: "row" }, label),
    el("td", { class: "figure" }, gpu.moment && sized(gpu.moment.allocated)),
    el("td", { class: "wide" }, gpu.moment ? splitBar(termsOnCard(gpu.moment), whole) : dim("It has no such moment.")),
    el(
      "td",
      {},
      gpu.moment && dim(whenWords(gpu.moment)),
      gpu.request !== null && el("span", { class: "badge alarm" }, "OOM"),
    ),
  );
}

export function ranksView(run, shown, onChoose) {
  if (run.gpuCount < 2) return null;
  const whole = Math.max(...run.gpus.map((gpu) => (gpu.moment ? sumOf(termsOnCard(gpu.moment)) : 0)));
  const detailed = run.gpus.filter((gpu) => gpu.history).length;
  const note =
    detailed === run.gpuCount
      ? "Choose one to see it in detail."
      : `Of ${countWords(run.gpuCount, "GPU")}, this page lists ${countWords(run.gpus.length)} ` +
        `and has ${detailed} in detail. For another, use --rank N.`;
  return panel(
    "ranks",
    `${run.title}, by rank`,
    dim(note),
    el(
      "div",
      { class: "scroller short", tabindex: 0 },
      el(
        "table",
        { class: "bars" },
        el(
          "tbody",
          {},
          run.gpus.map((gpu) => rankRow(gpu, whole, gpu === shown, onChoose)),
        ),
      ),
    ),
  );
}
