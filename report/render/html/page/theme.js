// Light or dark: the system's choice, until the reader makes another.
import { el } from "page/dom.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const colourProbe = el("span", { hidden: true });
document.body.append(colourProbe);

function isDark() {
  const chosen = document.documentElement.style.colorScheme;
  return chosen ? chosen === "dark" : prefersDark.matches;
}

/** A colour of colours.css, as a canvas takes it. */
export function colourOf(name) {
  colourProbe.style.color = `var(--${name})`;
  return getComputedStyle(colourProbe).color;
}

export function onThemeChange(listener) {
  prefersDark.addEventListener("change", listener);
  document.addEventListener("themechange", listener);
}

export function themeButton() {
  const button = el("button", {
    type: "button",
    onclick: () => {
      document.documentElement.style.colorScheme = isDark() ? "light" : "dark";
      document.dispatchEvent(new Event("themechange"));
    },
  });
  const relabel = () => button.replaceChildren(isDark() ? "Light" : "Dark");
  onThemeChange(relabel);
  relabel();
  return button;
}
