// A report's first screen: the moment against the card, and what it means in words.
import { legend, splitBar, termsOnCard } from "page/bar.js";
import { dim, el, listItems, percentOf } from "page/dom.js";
import { overheadTerms, sumOf } from "page/terms.js";
import { momentWords, shareWords, sized, sizeWords, whenWords } from "page/words.js";

// Below this share of the card the roles would be slivers, so the bar is magnified.
const LEAST_SHARE_DRAWN = 0.2;

/** With a line at the capacity, if the terms pass it. */
function limitedBar(terms, capacity) {
  const whole = Math.max(sumOf(terms), capacity);
  const limit =
    whole > capacity &&
    capacity > 0 &&
    el("span", { class: "limit", title: "capacity", style: { left: percentOf(capacity, whole) } });
  return el("div", { class: "limited" }, splitBar(terms, whole), limit);
}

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
  return limitedBar(terms, capacity);
}

function barCaption(state, terms, { capacity, isCpu }, drawn) {
  const process = state.allocated + sumOf(overheadTerms(state)) - state.managed;
  const left =
    state.context === null
      ? [sized(process), isCpu ? " in tensors" : " with the cache and libraries"]
      : [sized(process), " in all, as nvidia-smi counts it"];
  const free = state.free ?? capacity - sumOf(terms);
  const right = capacity !== null && free >= 0 && state.context !== null && [sized(free), " free of "];
  // The caption ends at the card's capacity, even if the bar goes further.
  const width = capacity !== null && sumOf(drawn) > capacity ? percentOf(capacity, sumOf(drawn)) : "auto";
  return el(
    "div",
    { class: "caption", style: { width } },
    el("span", { id: "process" }, left),
    capacity !== null && el("span", { id: "capacity" }, right || "the card holds ", sized(capacity)),
  );
}

function findingCard({ kind, isAlarm, showsOom, text, advice }, picture) {
  return el(
    "li",
    { class: `finding${isAlarm ? "" : " calm"}`, "data-kind": kind },
    el("p", {}, text),
    showsOom && picture,
    advice.map((each) => el("p", { class: `advice${each.helps ? "" : " futile"}` }, each.text)),
  );
}

export function caveatList(caveats) {
  return caveats.length > 0 && el("ul", { class: "caveats" }, listItems(caveats));
}

export function summaryView(run, gpu, history) {
  const [own] = history.bookmarks;
  const state = gpu.moment ?? history.stateAt(own.point);
  const terms = termsOnCard(state);
  const atOom = history.bookmark("oom") && history.stateAt(history.bookmark("oom").point);
  const request = { name: "request", bytes: gpu.request };
  // The request goes on the main bar if nothing came between the moment and the OOM, and else on one of its own.
  const isAtOom = atOom?.allocated === state.allocated && atOom.step === state.step;
  const drawn = isAtOom ? [...terms, request] : terms;
  const oomBar = atOom && !isAtOom && limitedBar([...termsOnCard(atOom), request], gpu.capacity ?? 0);
  const ofCard =
    gpu.capacity !== null && dim(` of ${sizeWords(gpu.capacity)} (${shareWords(state.allocated, gpu.capacity)})`);
  return el(
    "section",
    { id: "summary", "aria-label": "Summary" },
    gpu.fullest && el("p", { id: "fullest" }, el("strong", {}, `${gpu.fullest.headline}. `), gpu.fullest.text),
    el(
      "h1",
      {},
      `${gpu.moment ? run.title : momentWords(own.name)}: `,
      sized(state.allocated),
      ofCard,
      gpu.request !== null && el("span", { class: "badge alarm" }, "Ran out of memory"),
    ),
    el(
      "p",
      { class: "subtitle" },
      gpu.hasPhases ? `Tensors in ${whenWords(state)}, on ` : "Allocated on ",
      `${gpu.where}. ${gpu.facts} ${gpu.settings ?? ""}`,
    ),
    barCaption(state, terms, gpu, drawn),
    cardBar(drawn, gpu.capacity),
    legend(state, drawn),
    el(
      "ul",
      { id: "findings" },
      gpu.findings.map((finding) => findingCard(finding, oomBar)),
      listItems(gpu.summary),
    ),
    caveatList(gpu.caveats),
  );
}
