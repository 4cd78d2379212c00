// The page of two runs.
import { legend } from "page/bar.js";
import { dim, el, fill, listItems, panel } from "page/dom.js";
import { Explorer } from "page/explorer.js";
import { RunHistory } from "page/history.js";
import { commonTop } from "page/plot.js";
import { caveatList } from "page/summary.js";
import { overheadTerms } from "page/terms.js";
import { TIMELINE_HINT, Timeline } from "page/timeline.js";
import { waterfall } from "page/waterfall.js";
import { changeWords, sized } from "page/words.js";

const SIDE_NAMES = ["First", "Second"];

function diffSummary(runs, gpus, { roles, differences, explanation: [headline, ...reasons] }) {
  const runLine = (run, side) => [
    el("dt", {}, SIDE_NAMES[side]),
    el(
      "dd",
      {},
      el("code", {}, run.name),
      run.isVirtual && !runs[1 - side].isVirtual && el("span", { class: "badge" }, "Prediction"),
      el("div", { class: "dim" }, `${gpus[side].where}. ${gpus[side].facts}`),
    ),
  ];
  return el(
    "section",
    { id: "summary", "aria-label": "Summary" },
    el("h1", {}, headline),
    el(
      "div",
      { class: "halves" },
      el(
        "div",
        {},
        el("ul", { id: "findings" }, listItems(reasons)),
        differences && el("p", { id: "differences" }, differences),
        el("dl", {}, runs.map(runLine)),
      ),
      waterfall(gpus[0].moment, gpus[1].moment, roles),
    ),
    caveatList(gpus.flatMap((gpu, side) => gpu.caveats.map((text) => `${SIDE_NAMES[side]} run. ${text}`))),
  );
}

export function diffPage(runs, diff) {
  const gpus = runs.map((run) => run.gpus.find((gpu) => gpu.leads));
  const histories = gpus.map((gpu) => new RunHistory(gpu));
  const top = commonTop(histories);
  const explorer = new Explorer(true);
  const legends = gpus.map(() => el("div", { class: "chosen" }));
  const choose = () => {
    const states = timelines.map(({ history, point }) => history.stateAt(point));
    states.forEach((state, side) => fill(legends[side], legend(state, overheadTerms(state))));
    const [from, to] = timelines.map((timeline) => timeline.words(timeline.point));
    explorer.show(
      [
        "Change: ",
        sized(states[1].allocated - states[0].allocated, changeWords),
        dim(from === to ? ` · ${from}` : ` · ${from} → ${to}`),
      ],
      timelines.map(({ history, point }) => history.liveAt(point)),
    );
  };
  const timelines = histories.map(
    (history, side) => new Timeline(history, `Moment of the ${SIDE_NAMES[side].toLowerCase()} run`, choose, top),
  );
  choose();
  return el(
    "main",
    {},
    diffSummary(runs, gpus, diff),
    el(
      "div",
      { class: "halves even" },
      timelines.map((timeline, side) =>
        panel(
          SIDE_NAMES[side].toLowerCase(),
          `${SIDE_NAMES[side]} run`,
          timeline.controls,
          timeline.element,
          legends[side],
          timeline.footnote,
        ),
      ),
    ),
    el("p", { class: "hint dim" }, TIMELINE_HINT),
    explorer.element,
  );
}
