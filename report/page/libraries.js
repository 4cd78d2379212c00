// CUDA allocations that are not tensors.
import { dim, el, panel } from "./dom.js";
import { sized } from "./words.js";

export function librariesView(run, gpu) {
  if (gpu.libraries.length === 0) return null;
  const titles = ["Size", "Asked for by", "Kind", "Site", gpu.usesTorch && "Made in"];
  return panel(
    "libraries",
    `${run.title}: other CUDA allocations`,
    null,
    el(
      "div",
      { class: "scroller" },
      el(
        "table",
        {},
        el(
          "thead",
          {},
          el(
            "tr",
            {},
            titles.map((title, i) => title && el("th", { scope: "col", class: i === 0 && "figure" }, title)),
          ),
        ),
        el(
          "tbody",
          {},
          gpu.libraries.map((row) =>
            el(
              "tr",
              {},
              el("td", { class: "figure" }, sized(row.bytes)),
              el("td", {}, row.name ?? "unknown"),
              el("td", {}, row.kind, !row.isOnCard && dim(", which nvidia-smi leaves out")),
              el("td", { class: "wrap" }, row.site),
              gpu.usesTorch && el("td", {}, row.when),
            ),
          ),
        ),
      ),
    ),
  );
}
