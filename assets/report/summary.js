// Reads the page's data, and shows what concerns the whole run. Text is never parsed as HTML.
"use strict";

/** @type {(id: string) => HTMLElement} */
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { report, pictures } = data;

/** @type {(tag: string, properties?: object, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/**
 * The report writes infinity as "inf", because JSON has no number for it.
 * @type {(value?: number | string) => number | undefined}
 */
const number = (value) => ({ inf: Infinity, "-inf": -Infinity })[value] ?? value;

/** @type {(value: number | string | undefined, digits: number) => string} */
const fixed = (value, digits) => (typeof value === "string" ? value : value?.toFixed(digits) ?? "-");

function showSummary() {
  document.title = byId("name").textContent = data.title;
  byId("headline").append(...data.headline.map((text) => element("span", {}, text)));

  const { passed, checks } = report.gates;
  Object.assign(byId("verdict"), { hidden: checks.length === 0, className: passed ? "" : "failed" });
  byId("sentence").textContent = data.verdict;
  data.gates.forEach((cells, index) => {
    const className = checks[index].passed ? "" : "worse";
    byId("gates").append(element("tr", { className }, ...cells.map((text) => element("td", {}, text))));
  });

  const notes = [...data.notes, ...checks.flatMap((check) => check.misses)];
  byId("notes").append(...notes.map((text) => element("li", {}, text)));
  for (const [id, facts] of [["facts", [...data.facts, ...data.scales]], ["details", data.details]]) {
    for (const [name, text] of facts) {
      byId(id).append(element("dt", {}, name), element("dd", {}, name === "command" ? element("code", {}, text) : text));
    }
  }
  byId("curves").hidden = !byId("curves").querySelector("svg");
}

showSummary();
