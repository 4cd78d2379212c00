// CUDA allocations that are not tensors.
import { dim, el, panel, table } from "page/dom.js";
import { sized } from "page/words.js";

export function librariesView(run, gpu) {
  if (gpu.libraries.length === 0) return null;
  const columns = [
    { title: "Size", className: "figure" },
    { title: "Asked for by" },
    { title: "Kind" },
    { title: "Site", className: "wrap" },
    { title: gpu.hasPhases && "Made in" },
  ];
  const rows = gpu.libraries.map(({ bytes, name, kind, isOnCard, site, when }) => [
    sized(bytes),
    name ?? "unknown",
    [kind, !isOnCard && dim(", which nvidia-smi leaves out")],
    site,
    gpu.hasPhases && when,
  ]);
  const title = `${run.title}: other CUDA allocations`;
  return panel("libraries", title, null, el("div", { class: "scroller" }, table(columns, rows)));
}
