// Sums live tensors into a flamegraph's tree. An item is {group, count, bytes, side}; a report's side is
// always 1, and a diff's first run is side 0.
import { DATA } from "page/data.js";

/** Bytes and counts by side, and the change from the first to the second, in all and by role. */
export class Tally {
  constructor() {
    this.bytes = [0, 0];
    this.counts = [0, 0];
    this.roles = DATA.roles.map(() => 0);
  }

  add({ group, count, bytes, side }) {
    this.bytes[side] += bytes;
    this.counts[side] += count;
    this.roles[group.kind.role] += side ? bytes : -bytes;
  }

  get change() {
    return this.bytes[1] - this.bytes[0];
  }

  /** The role that moved most the way that the whole did. */
  get mainRole() {
    const sign = this.change < 0 ? -1 : 1;
    return this.roles.reduce((best, bytes, role) => (sign * bytes > sign * this.roles[best] ? role : best), 0);
  }
}

class TreeNode extends Tally {
  constructor(step, parent) {
    super();
    Object.assign(this, { step, parent, byKey: new Map(), children: [], items: [] });
  }

  childFor(step) {
    return this.byKey.get(step.key) ?? this.byKey.set(step.key, new TreeNode(step, this)).get(step.key);
  }

  /** From the root down to this one. */
  get lineage() {
    const nodes = [];
    for (let node = this; node; node = node.parent) nodes.push(node);
    return nodes.reverse();
  }

  /** The deepest node along a list of keys. */
  follow(keys) {
    let node = this;
    for (const key of keys) {
      if (!node.byKey.get(key)?.weight) break;
      node = node.byKey.get(key);
    }
    return node;
  }

  leaves(found = []) {
    if (this.items.length > 0) found.push(this);
    this.byKey.forEach((child) => child.leaves(found));
    return found;
  }
}

// A parent is as wide as its leaves, so growth and savings under it do not cancel and hide each other.
function weigh(node, onlyChanges) {
  const children = [...node.byKey.values()];
  children.forEach((child) => weigh(child, onlyChanges));
  const total = (field) => children.reduce((sum, child) => sum + child[field], 0);
  const isLeaf = children.length === 0;
  node.grown = isLeaf ? Math.max(node.change, 0) : total("grown");
  node.shrunk = isLeaf ? Math.max(-node.change, 0) : total("shrunk");
  node.weight = isLeaf ? node.grown + node.shrunk + (onlyChanges ? 0 : Math.min(...node.bytes)) : total("weight");
  node.children = children.filter((child) => child.weight > 0).sort((a, b) => b.weight - a.weight);
}

export function buildTree(items, pathOf, onlyChanges) {
  const root = new TreeNode({ key: "", label: "all tensors" }, null);
  for (const item of items) {
    let node = root;
    root.add(item);
    for (const step of pathOf(item.group)) (node = node.childFor(step)).add(item);
    node.items.push(item);
  }
  weigh(root, onlyChanges);
  return root;
}

function textsOf({ module, site, kind }) {
  return [module?.name, module?.pattern, module?.className, site?.at?.file, DATA.roles[kind.role].name];
}

function mentions(query, ...texts) {
  return texts.some((text) => text?.toLowerCase().includes(query));
}

/** Marks the nodes that match (isMatch) or lead to a match (hasMatch), and gives the items under `top` that do. */
export function searchTree(root, top, text) {
  const query = text.trim().toLowerCase();
  const matches = new Set();
  const visit = (node, isUnderMatch) => {
    const isSought = query !== "" && !isUnderMatch && node !== root;
    node.isMatch = isSought && mentions(query, node.step.label, node.step.title);
    const takesAll = !query || isUnderMatch || node.isMatch;
    const found = node.items.filter(({ group }) => takesAll || mentions(query, ...textsOf(group)));
    found.forEach((item) => matches.add(item));
    node.isMatch = node.isMatch || (isSought && found.length > 0);
    node.hasMatch = found.length > 0;
    node.byKey.forEach((child) => {
      visit(child, isUnderMatch || node.isMatch);
      node.hasMatch = node.hasMatch || child.hasMatch;
    });
  };
  visit(root, false);
  return top.leaves().flatMap((leaf) => leaf.items.filter((item) => matches.has(item)));
}
