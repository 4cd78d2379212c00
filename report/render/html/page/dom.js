// Builds elements. Strings only ever become text nodes or attribute values, so users' text cannot become markup.

/** An attribute named onX is a listener, `style` is an object, and false or null leaves one out. */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (name === "style") {
      Object.entries(value).forEach(([property, setting]) => element.style.setProperty(property, setting));
    } else if (value !== false && value !== null && value !== undefined) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(element, ...children);
}

/** Replaces an element's children. Arrays are flattened, and false or null is left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child !== false && child !== null && child !== undefined) fragment.append(child);
  }
  element.replaceChildren(fragment);
  return element;
}

export function dim(...children) {
  return el("span", { class: "dim" }, children);
}

export function listItems(texts) {
  return texts.map((text) => el("li", {}, text));
}

export function percentOf(part, whole) {
  return `${whole ? (100 * part) / whole : 0}%`;
}

export function clamp(value, lowest, highest) {
  return Math.max(lowest, Math.min(highest, value));
}

export function panel(id, title, controls, ...children) {
  const heading = el("h2", { id: `${id}-title` }, title);
  return el(
    "section",
    { id, class: "panel", "aria-labelledby": `${id}-title` },
    el("div", { class: "toolbar" }, heading, controls),
    children,
  );
}

/** A column is {title, className, sort}, and a row is a list of cells. Without titles there is no heading. */
export function table(columns, rows, attributes = {}) {
  const heading = ({ title, className, sort }) =>
    el("th", { scope: "col", class: className, "aria-sort": sort }, title);
  const cell = (content, i) => el("td", { class: columns[i].className }, content);
  const head = columns.some(({ title }) => title) && el("thead", {}, el("tr", {}, columns.map(heading)));
  const body = rows.map((cells) => el("tr", {}, cells.map(cell)));
  return el("table", attributes, head, el("tbody", {}, body));
}

/** A table of bars that may be long, and so scrolls. */
export function barTable(columns, rows) {
  return el("div", { class: "scroller short", tabindex: 0 }, table(columns, rows, { class: "bars" }));
}

/** Buttons of which one is pressed. `choices` maps each value to its label. */
export function switcher(name, choices, chosen, onChoose) {
  const buttons = Object.entries(choices).map(([value, label]) =>
    el(
      "button",
      {
        type: "button",
        "aria-pressed": String(value === chosen),
        onclick: (event) => {
          buttons.forEach((button) => button.setAttribute("aria-pressed", String(button === event.currentTarget)));
          onChoose(value);
        },
      },
      label,
    ),
  );
  return el("div", { class: "switcher", role: "group", "aria-label": name }, buttons);
}

export function checkbox(label, checked, onChange) {
  const input = el("input", { type: "checkbox", checked, onchange: () => onChange(input.checked) });
  return el("label", { class: "check" }, input, label);
}

/** Listens for keys that no shortcut of the browser's uses. `actions` maps "Shift+Key" or "Key" to a function. */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}
