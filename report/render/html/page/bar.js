// A bar split by role and overhead, and its legend.
import { dim, el, percentOf } from "page/dom.js";
import { MEANINGS, largestFirst, needsWhiteText, overheadTerms, paintOf, roleTerms, termLabel } from "page/terms.js";
import { termFigures, withTooltip } from "page/tooltip.js";
import { shareWords, sized, sizeWords } from "page/words.js";

// NVML's figures wander by a few megabytes.
const LEAST_FOR_OTHERS = 20 << 20;

function explained(element, term) {
  return withTooltip(element, () => [termFigures([term]), dim(MEANINGS[term.name])]);
}

export function termsOnCard(state) {
  const others = state.others > LEAST_FOR_OTHERS ? [{ name: "other processes", bytes: state.others }] : [];
  return [...roleTerms(state.roles), ...overheadTerms(state), ...others];
}

/** `whole` is the bytes that its full width stands for. */
export function splitBar(terms, whole) {
  const label = terms.map(({ name, bytes }) => `${name} ${sizeWords(bytes)}`).join(", ");
  return el(
    "div",
    { class: "bar", role: "img", "aria-label": label || "nothing" },
    terms
      .filter((term) => term.bytes > 0)
      .map((term) =>
        explained(
          el(
            "span",
            {
              "data-term": term.name,
              class: term.colour && needsWhiteText(term.colour) && "on-dark",
              style: { width: percentOf(term.bytes, whole), background: paintOf(term.name) },
            },
            el("span", { class: "label" }, term.name),
          ),
          term,
        ),
      ),
  );
}

/** The roles, largest first and with their shares of the tensors, and then the other terms. */
export function legend(state, terms) {
  const roles = largestFirst(roleTerms(state.roles));
  const rest = terms.filter(({ name }) => !roles.some((role) => role.name === name));
  const entry = (term, share) =>
    explained(el("li", { "data-term": term.name }, termLabel(term.name), sized(term.bytes), share && dim(share)), term);
  return el(
    "ul",
    { class: "legend" },
    roles.map((term) => entry(term, shareWords(term.bytes, state.allocated))),
    rest.map((term) => entry(term, null)),
  );
}
