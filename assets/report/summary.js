
// Shows what concerns the whole run.

const { report, pictures } = data;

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
