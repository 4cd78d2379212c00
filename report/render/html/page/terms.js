// The roles and the overheads: their order, their meaning and their colour, which is in colours.css.
import { DATA } from "./data.js";
import { el } from "./dom.js";

// What lasts longest is at the bottom of a stack, so that the layers above it are not shaken.
const ROLE_MEANINGS = {
  weights_frozen: "Parameters that are not trained.",
  weights_trainable: "Parameters that are trained.",
  master_weights: "An optimizer's own higher-precision copy of the weights.",
  buffers: "Modules' buffers.",
  optimizer_state: "Moments and the like.",
  communication: "Buckets, and buffers for gathers and reductions.",
  workspace: "Scratch that cuBLAS and the like take from the allocator.",
  other: "What fits no other role.",
  gradients: "The gradients of the trained parameters.",
  inputs: "Batches.",
  activations: "Made by a forward pass and kept, usually for backward.",
  temporaries: "Made and freed within one step.",
};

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
  ...ROLE_MEANINGS,
  ...OVERHEAD_MEANINGS,
  ...HOST_MEANINGS,
  refused: "The request that found no room.",
};

/** Indices into DATA.roles, bottom first. */
export const STACKING = Object.keys(ROLE_MEANINGS).map((name) => DATA.roles.indexOf(name));

export function paintOf(name) {
  return `var(--${name.replace(" ", "-")})`;
}

export function swatch(name) {
  return el("span", { class: "swatch", style: { background: paintOf(name) } });
}

export function termLabel(name) {
  return el("span", { class: "term" }, swatch(name), name);
}

/** {name, bytes} for each role that has some, bottom first. */
export function roleTerms(roles) {
  return STACKING.map((role) => ({ name: DATA.roles[role], bytes: roles[role] })).filter((term) => term.bytes);
}

export function largestFirst(terms) {
  return [...terms].sort((a, b) => Math.abs(b.bytes) - Math.abs(a.bytes));
}

/** Whenever NVML gave it, the unexplained is listed, even if it is nothing. */
export function overheadTerms(state) {
  return ["cache", "libraries", "context", "unexplained"]
    .map((name) => ({ name, bytes: state[name] }))
    .filter(({ name, bytes }) => bytes || (name === "unexplained" && bytes === 0));
}

export function sumOf(terms) {
  return terms.reduce((sum, term) => sum + term.bytes, 0);
}
