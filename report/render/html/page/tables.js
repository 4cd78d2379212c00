// Tables of the tensors that the flamegraph's zoom and search leave.
import { DATA } from "page/data.js";
import { dim, el, fill, percentOf, switcher, table } from "page/dom.js";
import { paintOf, termLabel } from "page/terms.js";
import { Tally } from "page/tree.js";
import { changeWords, countWords, placeWords, shapeWords, sized, withoutFolders } from "page/words.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 100;

function textColumn(title, text, show = text, className = "") {
  return { title, order: text, show, className };
}

function siteCell({ group: { site } }, shorten) {
  const where = placeWords(site?.at);
  const caller = site?.user && site.user.file !== site.at.file && placeWords(site.user);
  return el(
    "span",
    { title: caller ? `${where}, from ${caller}` : where },
    shorten(where),
    site?.at?.function && dim(` in ${site.at.function}`),
    caller && dim(` from ${withoutFolders(caller)}`),
  );
}

const siteKey = ({ site }) => `${placeWords(site?.at)}\n${site?.at?.function}\n${placeWords(site?.user)}`;
const siteColumn = (shorten) =>
  textColumn(
    "Site",
    ({ group }) => placeWords(group.site?.at),
    (row) => siteCell(row, shorten),
    "wrap",
  );
const roleColumn = (title, roleOf) =>
  textColumn(
    title,
    (row) => DATA.roles[roleOf(row)].name,
    (row) => termLabel(DATA.roles[roleOf(row)].name),
  );

function modulesCell({ modules }) {
  const patterns = [...new Set(modules.values())];
  if (modules.size === 1) return [...modules.keys()][0];
  return [patterns[0], patterns.length > 1 && dim(` and ${patterns.length - 1} more`)];
}

const MODULE_COLUMN = textColumn("Module", ({ modules }) => [...modules.keys()][0] ?? "", modulesCell, "wrap");

const TABLES = {
  tensors: {
    keyOf: (group) => `${group.kind.role}\n${group.kind.dtype}\n${shapeWords(group.kind)}\n${siteKey(group)}`,
    columns: [
      roleColumn("Role", ({ group }) => group.kind.role),
      textColumn("Dtype", ({ group }) => group.kind.dtype ?? ""),
      textColumn("Shape", ({ group }) => shapeWords(group.kind)),
      siteColumn(withoutFolders),
      MODULE_COLUMN,
    ],
  },
  sites: { keyOf: siteKey, columns: [roleColumn("Main role", (row) => row.mainRole), siteColumn((path) => path)] },
  modules: {
    keyOf: ({ module }, options) => (options.layers ? module?.pattern : module?.name),
    columns: [
      roleColumn("Main role", (row) => row.mainRole),
      MODULE_COLUMN,
      textColumn("Class", ({ group }) => group.module.className, undefined, "wrap"),
    ],
  },
};

function figureColumn(title, value, show) {
  return {
    title,
    order: (row) => -Math.abs(value(row)),
    show: (row, largest) => show(value(row), row, largest),
    className: "figure",
  };
}

function withMeter(bytes, largest, words, colour) {
  return el(
    "span",
    { class: "metered" },
    el(
      "span",
      { class: "meter" },
      el("span", { style: { width: percentOf(Math.abs(bytes), largest), background: paintOf(colour) } }),
    ),
    sized(bytes, words),
  );
}

const sizeMeter = (bytes, row, largest) => withMeter(bytes, largest, undefined, DATA.roles[row.mainRole].name);
const changeMeter = (bytes, row, largest) => withMeter(bytes, largest, changeWords, bytes > 0 ? "more" : "less");

const LIVE_FIGURES = [
  figureColumn("Size", (row) => row.change, sizeMeter),
  figureColumn("Count", (row) => row.counts[1], (count) => countWords(count)),
];

const CHANGE_FIGURES = [
  figureColumn("Change", (row) => row.change, changeMeter),
  figureColumn("First", (row) => row.bytes[0], (bytes) => sized(bytes)),
  figureColumn("Second", (row) => row.bytes[1], (bytes) => sized(bytes)),
];

function sumRows(items, keyOf) {
  const rows = new Map();
  for (const item of items) {
    const key = keyOf(item.group);
    if (key === undefined) continue;
    if (!rows.has(key)) rows.set(key, Object.assign(new Tally(), { group: item.group, modules: new Map() }));
    rows.get(key).add(item);
    if (item.group.module) rows.get(key).modules.set(item.group.module.name, item.group.module.pattern);
  }
  return [...rows.values()].filter((row) => row.change !== 0);
}

export class Tables {
  /** `options` are the flamegraph's. */
  constructor(isDiff, options) {
    this.options = options;
    Object.assign(this, { isDiff, kind: "tensors", sortedBy: 0, isReversed: false, shown: FIRST_ROWS, items: [] });
    this.controls = switcher("Table", { tensors: "Tensors", sites: "Sites", modules: "Modules" }, this.kind, (kind) => {
      Object.assign(this, { kind, sortedBy: 0, isReversed: false, shown: FIRST_ROWS });
      this.draw(this.items);
    });
    this.element = el("div", { class: "scroller" });
  }

  heading(column, index) {
    const isAscending = (column.className === "figure") === this.isReversed;
    const order = index === this.sortedBy && (isAscending ? "ascending" : "descending");
    const onclick = () => {
      Object.assign(this, { sortedBy: index, isReversed: index === this.sortedBy && !this.isReversed });
      this.draw(this.items);
      this.element.querySelectorAll("th button")[index].focus();
    };
    return { title: el("button", { type: "button", onclick }, column.title), className: column.className, sort: order };
  }

  moreButton(hidden) {
    const onclick = () => {
      this.shown += MORE_ROWS;
      this.draw(this.items);
      this.element.querySelector(".more")?.focus({ preventScroll: true });
    };
    return el(
      "button",
      { type: "button", class: "more", onclick },
      `Show ${hidden > MORE_ROWS ? `${MORE_ROWS} of ` : ""}${countWords(hidden)} more`,
    );
  }

  draw(items) {
    this.items = items;
    const columns = [...(this.isDiff ? CHANGE_FIGURES : LIVE_FIGURES), ...TABLES[this.kind].columns];
    const rows = sumRows(items, (group) => TABLES[this.kind].keyOf(group, this.options));
    if (rows.length === 0) {
      fill(
        this.element,
        el("p", { class: "dim" }, this.isDiff ? "Nothing here has changed." : "There is nothing here."),
      );
      return;
    }
    const largest = rows.reduce((most, row) => Math.max(most, Math.abs(row.change)), 0);
    rows.forEach((row) => {
      row.order = columns[this.sortedBy].order(row);
    });
    rows.sort(
      (a, b) =>
        (this.isReversed ? -1 : 1) * ((a.order > b.order) - (a.order < b.order)) ||
        Math.abs(b.change) - Math.abs(a.change),
    );
    const headings = columns.map((column, index) => this.heading(column, index));
    const cells = rows.slice(0, this.shown).map((row) => columns.map((column) => column.show(row, largest)));
    fill(this.element, table(headings, cells), rows.length > this.shown && this.moreButton(rows.length - this.shown));
  }
}
