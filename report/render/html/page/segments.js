// How tensors and holes lie in the allocator's segments.
import { DATA } from "page/data.js";
import { barTable, dim, el, panel, percentOf } from "page/dom.js";
import { paintOf } from "page/terms.js";
import { termFigures, withTooltip } from "page/tooltip.js";
import { countWords, sized, sizeWords, withoutFolders } from "page/words.js";

// A segment is drawn only if its hole is this share of the largest, since a huge full one would dwarf the rest.
const LEAST_HOLE = 1 / 16;

const SEGMENT_COLUMNS = [
  { title: "Size", className: "figure" },
  { title: "Tensors, and holes in grey", className: "wide" },
  { title: "Largest hole", className: "figure" },
  { title: "Bordered by" },
];

function segmentBar(segment, sites, whole) {
  const parts = segment.parts.map(([offset, bytes, role, site, count]) =>
    withTooltip(
      el("span", {
        style: {
          left: percentOf(offset, segment.size),
          width: percentOf(bytes, segment.size),
          background: paintOf(DATA.roles[role].name),
        },
      }),
      () => [
        termFigures([{ name: DATA.roles[role].name, bytes }]),
        dim(count > 1 ? `${count} small tensors, the largest from ` : "", sites[site]),
      ],
    ),
  );
  return el("div", { class: "segment", style: { width: percentOf(segment.size, whole) } }, parts);
}

export function segmentsView(gpu) {
  const { segments } = gpu;
  if (!segments) return null;
  const request = segments.moment === "oom" ? gpu.request : 0;
  const drawn = segments.drawn.filter(({ hole }) => hole >= LEAST_HOLE * segments.drawn[0].hole);
  const largest = Math.max(...drawn.map((segment) => segment.size));
  // A request that dwarfs every segment is cut off, so that they stay readable.
  const whole = Math.max(largest, Math.min(request, 2 * largest));
  const requestBar = el("div", {
    class: `segment request${request > whole ? " cut" : ""}`,
    style: { width: percentOf(Math.min(request, whole), whole) },
  });
  const rows = drawn.map((segment) => [
    sized(segment.size),
    segmentBar(segment, segments.sites, whole),
    sized(segment.hole),
    [
      segment.besideHole && el("span", { title: segment.besideHole }, withoutFolders(segment.besideHole)),
      segment.isForGraph && dim(" (CUDA graph)"),
    ],
  ]);
  if (request) rows.unshift([sized(request), requestBar, null, el("span", { class: "alarm" }, "the failed request")]);
  const shown = segments.count > drawn.length ? ", of which these have the largest holes" : "";
  return panel(
    "segments",
    request ? "The allocator's segments when memory ran out" : `The allocator's segments at ${segments.moment}`,
    dim(`${sizeWords(segments.cache)} is free in ${countWords(segments.count, "segment")}${shown}.`),
    barTable(SEGMENT_COLUMNS, rows),
  );
}
