// Says which moments of a run the page holds in full.
import { countWords, listWords } from "page/words.js";

/** The unbroken stretches of full points, as [first, last]. */
function fullStretches(history) {
  const stretches = [];
  for (let point = 0; point < history.length; point++) {
    if (!history.full[point]) continue;
    if (point > 0 && history.full[point - 1] && !history.isThinnedAfter(point - 1))
      stretches[stretches.length - 1][1] = point;
    else stretches.push([point, point]);
  }
  return stretches;
}

function stretchWords(history, [first, last]) {
  const { step, change, length, gpu } = history;
  if (!gpu.hasSteps) return `changes ${countWords(change[first])} to ${countWords(change[last])}`;
  const from = step[first] + (first > 0 && step[first - 1] === step[first] ? 1 : 0);
  const to = step[last] - (last + 1 < length && step[last + 1] === step[last] ? 1 : 0);
  if (from > to) return `part of step ${step[(first + last) >> 1]}`;
  return from === to ? `step ${from}` : `steps ${from} to ${to}`;
}

export function isThinned(history) {
  return history.full.includes(0) || history.changes >= history.length;
}

export function coverageWords(history) {
  const merged = history.groups.some((group) => group.kind.isMerged)
    ? " To keep the page small, the least of the tensors are joined as “various shapes”."
    : "";
  if (!isThinned(history))
    return `This page holds every moment in full: ${countWords(history.changes, "change")}.${merged}`;
  const stretches = fullStretches(history);
  const long = stretches.filter(([first, last]) => last - first > 2);
  const parts = [...new Set(long.map((stretch) => stretchWords(history, stretch)))];
  if (stretches.length > long.length) parts.push(countWords(stretches.length - long.length, "single moment"));
  return (
    `This page holds in full ${listWords(parts)}, which are marked under the overview. ` +
    `Of the rest of the ${countWords(history.changes, "change")}, it keeps totals by role at the highs and lows, ` +
    "so that no peak is lost. " +
    `For any other moment, use --at STEP:PHASE.${merged}`
  );
}
