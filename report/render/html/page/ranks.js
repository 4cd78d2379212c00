// Every GPU of a job, side by side.
import { splitBar, termsOnCard } from "page/bar.js";
import { barTable, dim, el, panel } from "page/dom.js";
import { sumOf } from "page/terms.js";
import { countWords, sized, whenWords } from "page/words.js";

function rankRow(gpu, whole, isShown, onChoose) {
  const name = `rank ${gpu.rank}, ${gpu.device}`;
  const label = gpu.history
    ? el("button", { type: "button", "aria-pressed": String(isShown), onclick: () => onChoose(gpu) }, name)
    : name;
  const { moment } = gpu;
  const alarm = gpu.request !== null && el("span", { class: "badge alarm" }, "OOM");
  if (!moment) return [label, null, dim("It has no such moment."), alarm];
  return [label, sized(moment.allocated), splitBar(termsOnCard(moment), whole), [dim(whenWords(moment)), alarm]];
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
  const rows = run.gpus.map((gpu) => rankRow(gpu, whole, gpu === shown, onChoose));
  const columns = [{}, { className: "figure" }, { className: "wide" }, {}];
  const { ranksFinding: found } = run;
  const finding = found && el("p", { class: "finding", "data-kind": found.kind }, found.text);
  return panel("ranks", `${run.title}, by rank`, dim(note), finding, barTable(columns, rows));
}
