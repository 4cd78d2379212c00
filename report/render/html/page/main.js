import { DATA } from "page/data.js";
import { diffPage } from "page/diff_page.js";
import { dim, el } from "page/dom.js";
import { reportPage } from "page/report_page.js";
import { themeButton } from "page/theme.js";

function pageHeader(title) {
  const isPrediction = DATA.runs.some((run) => run.isVirtual);
  return el(
    "header",
    {},
    el("b", {}, "memtrace"),
    el("code", {}, title),
    isPrediction && el("span", { id: "prediction", class: "badge" }, DATA.prediction),
    themeButton(),
  );
}

function pageFooter() {
  const origins = DATA.runs.map((run) => {
    const { hostname, pid, started } = run.gpus.find((gpu) => gpu.leads);
    const date = new Date(started * 1000);
    const when = started > 0 && date.getTime() ? ` at ${date.toISOString().slice(0, 16).replace("T", " ")} UTC` : "";
    return `${run.name} was recorded on ${hostname ?? "an unknown host"}${when}, as process ${pid ?? "unknown"}. `;
  });
  return el("footer", {}, dim(origins, `Made by memtrace ${DATA.version}.`));
}

function searchOnSlash(event) {
  if (event.key !== "/" || event.target.matches("input[type=search], select")) return;
  event.preventDefault();
  document.querySelector("input[type=search]").focus();
}

const runNames = DATA.runs.map((run) => run.name).join(" → ");
document.title = `${runNames} · memtrace`;
document.body.prepend(
  pageHeader(runNames),
  DATA.diff ? diffPage(DATA.runs, DATA.diff) : reportPage(DATA.runs[0]),
  pageFooter(),
);
document.addEventListener("keydown", searchOnSlash);
