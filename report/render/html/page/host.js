// The host's RAM: its course, and what held it at the peak.
import { dim, el, listItems, panel, percentOf, table } from "page/dom.js";
import { HOST_TERMS, MEANINGS, paintOf, sumOf, termLabel } from "page/terms.js";
import { hideTooltip, showTooltip, termFigures, withTooltip } from "page/tooltip.js";
import { countWords, sized, sizeWords, timeWords } from "page/words.js";

// If the peak is below this share of the limit, the limit is not drawn, since the picture would be a sliver.
const LEAST_SHARE_FOR_LIMIT = 0.5;

/** A point is its time in milliseconds, and then the bytes of each term. */
function hostTerms([, ...bytes]) {
  return HOST_TERMS.map((name, term) => ({ name, bytes: bytes[term] }));
}

/** The area of the first `terms` terms together. Each sample holds until the next. */
function hostLayer(course, terms, duration, top) {
  const corners = course.flatMap((point, i) => {
    const y = percentOf(top - sumOf(hostTerms(point).slice(0, terms)), top);
    return [`${percentOf(point[0], duration)} ${y}`, `${percentOf(course[i + 1]?.[0] ?? duration, duration)} ${y}`];
  });
  const name = HOST_TERMS[terms - 1];
  const style = { background: paintOf(name), "clip-path": `polygon(0 100%, ${corners.join(", ")}, 100% 100%)` };
  return el("div", { "data-term": name, style });
}

function hostPlot({ course, peak, limit, steadyFrom }) {
  const highest = sumOf(hostTerms(peak));
  const showsLimit = limit >= highest && highest >= LEAST_SHARE_FOR_LIMIT * limit;
  const top = showsLimit ? limit : highest;
  const [last] = course[course.length - 1];
  const duration = 1.01 * last + 1;
  const onpointermove = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const time = (duration * (event.clientX - box.left)) / box.width;
    const point = course.findLast(([at]) => at <= time) ?? course[0];
    showTooltip(event.clientX, event.clientY, [timeWords(point[0]), termFigures(hostTerms(point))]);
  };
  const label = `RAM over ${timeWords(last)}, up to ${sizeWords(highest)}`;
  return el(
    "div",
    { class: "host-plot", role: "img", "aria-label": label, onpointermove, onpointerleave: hideTooltip },
    HOST_TERMS.map((_, term) => hostLayer(course, HOST_TERMS.length - term, duration, top)),
    el("span", { class: "level" }, `${showsLimit ? "limit" : "peak"} ${sizeWords(top)}`),
    el("span", { class: "duration" }, `over ${timeWords(last)}`),
    steadyFrom !== null &&
      steadyFrom < duration &&
      el(
        "span",
        {
          class: `steady${steadyFrom > 0.9 * duration ? " late" : ""}`,
          style: { left: percentOf(steadyFrom, duration) },
        },
        "step 3",
      ),
  );
}

function hostLegend({ peak, swap }) {
  const entry = ({ name, bytes }) =>
    withTooltip(el("li", { "data-term": name }, termLabel(name), sized(bytes)), () => MEANINGS[name]);
  return el("ul", { class: "legend" }, hostTerms(peak).map(entry), swap > 0 && el("li", {}, "swap", sized(swap)));
}

function hostTable(id, columns, rows) {
  const all = [{ title: "Size", className: "figure" }, ...columns];
  return rows.length > 0 && el("div", { id, class: "scroller short", tabindex: 0 }, table(all, rows));
}

export function hostView(host) {
  if (!host) return null;
  const sites = host.sites.map(({ bytes, role, words }) => [sized(bytes), termLabel(role), words]);
  const tensors = host.tensors.map(({ bytes, role, count, words }) => [
    sized(bytes),
    termLabel(role),
    `${countWords(count)} × ${words}`,
  ]);
  const processes = host.processes.map(({ bytes, name, pid, rank, growth }) => [
    sized(bytes),
    name,
    pid,
    rank,
    growth > 0 && [sized(growth), " a step"],
  ]);
  const listed = host.processCount > processes.length ? `, of which ${processes.length} are listed` : "";
  return panel(
    "host",
    host.headline,
    dim(`${host.hostname ?? "An unknown host"}: ${host.processCount} of the job's processes${listed}`),
    hostPlot(host),
    hostLegend(host),
    el("ul", { class: "sentences" }, listItems(host.sentences)),
    el(
      "div",
      { class: "halves even" },
      hostTable("host-sites", [{ title: "Main role" }, { title: "Site", className: "wrap" }], sites),
      hostTable("host-tensors", [{ title: "Role" }, { title: "Tensors", className: "wrap" }], tensors),
    ),
    hostTable(
      "host-processes",
      ["Process, with the most that it held alone", "Pid", "Rank", "Unexplained growth"].map((title) => ({ title })),
      processes,
    ),
  );
}
