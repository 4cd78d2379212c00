// A report's first screen: the moment against the card, and what it means in words.
import { legend, splitBar, termsOnCard } from "./bar.js";
import { dim, el, percentOf } from "./dom.js";
import { overheadTerms, sumOf } from "./terms.js";
import { momentWords, shareWords, sized, sizeWords, whenWords } from "./words.js";

// Of the card. Below it the roles would be slivers, so the bar is magnified.
const LEAST_SHARE_DRAWN = 0.2;

function cardBar(terms, capacity) {
  const used = sumOf(terms);
  if (capacity === null) return splitBar(terms, used);
  if (used < LEAST_SHARE_DRAWN * capacity) {
    const share = percentOf(used, capacity);
    return [
      el("div", { class: "bar gauge" }, el("span", { style: { width: share } })),
      el("div", { class: "magnifier", style: { "clip-path": `polygon(0 0, ${share} 0, 100% 100%, 0 100%)` } }),
      splitBar(terms, used),
    ];
  }
  const whole = Math.max(used, capacity);
  const limit = used > capacity && el("span", { class: "limit", style: { left: percentOf(capacity, whole) } });
  return el("div", { class: "limited" }, splitBar(terms, whole), limit);
}

function barCaption(state, terms, capacity) {
  const process = state.allocated + sumOf(overheadTerms(state));
  const left = state.context === null
    ? [sized(process), " with the cache and libraries"] : [sized(process), " in all, as nvidia-smi counts it"];
  const free = state.free ?? capacity - sumOf(terms);
  const right = capacity !== null && free >= 0 && state.context !== null && [sized(free), " free of "];
  return el("div", { class: "caption" },
    el("span", { id: "process" }, left),
    capacity !== null && el("span", { id: "capacity" }, right || "the card holds ", sized(capacity)));
}

function findingCard(run, gpu, finding) {
  const whose = run.gpuCount > 1 && `Rank ${gpu.rank}, GPU ${gpu.device}. `;
  return el("li", { class: "finding", "data-kind": finding.kind },
    el("p", {}, whose, finding.text), finding.advice && el("p", { class: "advice" }, finding.advice));
}

export function caveatList(caveats) {
  return caveats.length > 0 && el("ul", { class: "caveats" }, caveats.map((text) => el("li", {}, text)));
}

/** The request is drawn on the bar when nothing but it came between the moment and the OOM. */
function refusedTerm(gpu, history, state) {
  const oom = history.bookmark("oom");
  const isThen = oom && history.allocated[oom.point] === state.allocated && history.step[oom.point] === state.step;
  return isThen ? [{ name: "refused", bytes: gpu.request }] : [];
}

export function summaryView(run, gpu, history) {
  const [own] = history.bookmarks;
  const state = gpu.moment ?? history.stateAt(own.point);
  const terms = termsOnCard(state);
  const drawn = [...terms, ...refusedTerm(gpu, history, state)];
  const withFindings = [...new Set([gpu, ...run.gpus.filter((each) => each.failed)])];
  const ofCard = gpu.capacity !== null && dim(` of ${sizeWords(gpu.capacity)} (${shareWords(state.allocated, gpu.capacity)})`);
  return el("section", { id: "summary", "aria-label": "Summary" },
    el("h1", {}, `${gpu.moment ? run.title : momentWords(own.name)}: `, sized(state.allocated), ofCard,
      gpu.request !== null && el("span", { class: "badge alarm" }, "Ran out of memory")),
    el("p", { class: "subtitle" }, gpu.usesTorch ? `Tensors in ${whenWords(state)}, on ` : "Allocated on ", `${gpu.where}. ${gpu.facts}`),
    barCaption(state, terms, gpu.capacity),
    cardBar(drawn, gpu.capacity),
    legend(state, drawn),
    el("ul", { id: "findings" },
      withFindings.map((each) => each.findings.map((finding) => findingCard(run, each, finding))),
      gpu.summary.map((text) => el("li", {}, text))),
    caveatList(gpu.caveats));
}
