// The terms into which memory is split, roles and overheads: their order, meaning and colour.
import { DATA } from "page/data.js";
import { el } from "page/dom.js";

// Roles come with the data, and their colours become CSS variables like those of colours.css.
for (const { name, colour } of DATA.roles) document.documentElement.style.setProperty(`--${name}`, colour);

const OVERHEAD_MEANINGS = {
  cache: "Free blocks that the allocator keeps for later tensors.",
  libraries: "What NCCL, cuBLAS and the like took from CUDA themselves.",
  context: "What CUDA takes for any process.",
  unexplained: "What nvidia-smi counts and no event explains, often kernels that load on first use.",
  "other processes": "What other processes hold on this card.",
};

const HOST_MEANINGS = {
  anonymous: "Ordinary memory: CPU tensors, Python's objects and the libraries' own.",
  shared: "Shared memory, such as the batches that workers send. It shows in buff/cache, but cannot be dropped.",
  pinned: "Memory that is locked for copies to the GPU.",
};

export const HOST_TERMS = Object.keys(HOST_MEANINGS);

export const MEANINGS = {
  ...Object.fromEntries(DATA.roles.map(({ name, meaning }) => [name, meaning])),
  ...OVERHEAD_MEANINGS,
  ...HOST_MEANINGS,
  request: "The request that found no room.",
};

/** Indices into DATA.roles, bottom first. */
export const STACKING = [...DATA.roles.keys()].sort((a, b) => DATA.roles[a].layer - DATA.roles[b].layer);

export function paintOf(name) {
  return `var(--${name.replace(" ", "-")})`;
}

/** Whether white text reads better than black on a colour of the form #rrggbb, by its luminance. */
export function needsWhiteText(colour) {
  const [red, green, blue] = colour.match(/\w\w/g).map((hex) => (parseInt(hex, 16) / 255) ** 2.2);
  return 0.21 * red + 0.72 * green + 0.07 * blue < 0.18;
}

export function swatch(name) {
  return el("span", { class: "swatch", style: { background: paintOf(name) } });
}

export function termLabel(name) {
  return el("span", { class: "term" }, swatch(name), name);
}

/** The row of each role that has some bytes, with `bytes` added, bottom first. */
export function roleTerms(roles) {
  return STACKING.map((role) => ({ ...DATA.roles[role], bytes: roles[role] })).filter((term) => term.bytes);
}

export function largestFirst(terms) {
  return [...terms].sort((a, b) => Math.abs(b.bytes) - Math.abs(a.bytes));
}

/** Leaves out terms of no bytes, but for `unexplained`, whose zero is worth showing. */
export function overheadTerms(state) {
  return ["cache", "libraries", "context", "unexplained"]
    .map((name) => ({ name, bytes: state[name] }))
    .filter(({ name, bytes }) => bytes || (name === "unexplained" && bytes === 0));
}

export function sumOf(terms) {
  return terms.reduce((sum, term) => sum + term.bytes, 0);
}
