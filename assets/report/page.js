// Fills the page from its data. Text is never parsed as HTML, and only the chosen view's pictures are loaded.
"use strict";

const byId = (id) => document.getElementById(id);
const { report, pictures } = JSON.parse(byId("data").textContent);
const isShared = report.devices?.length > 1;
const MAPS = { ssim_map: "SSIM map", depth: "depth", normals: "normals", opacity: "opacity" };

/** @type {(tag: string, properties?: object, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** The report writes infinity as "inf", because JSON has no number for it. */
const number = (value) => (value === "inf" ? Infinity : value);
const fixed = (value, digits) => (value === "inf" ? "inf" : value?.toFixed(digits) ?? "-");
const scoreText = (scores) => `${fixed(scores.psnr, 2)} dB, SSIM ${fixed(scores.ssim, 4)}`;

function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${(count / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** Fills a definition list, leaving out the rows that have no value. */
function list(id, rows) {
  for (const [name, value] of rows.filter(([, value]) => value)) {
    byId(id).append(element("dt", {}, name), element("dd", {}, String(value)));
  }
}

function showSummary() {
  const { mean, protocol, device, memory, training, views } = report;
  byId("headline").textContent = mean ? `${fixed(mean.psnr, 2)} dB\nSSIM ${fixed(mean.ssim, 4)}` : "not scored";
  list("scores", [
    ["views", views.length],
    ["shard", report.shard && `${report.shard.index}/${report.shard.count}, of ${report.n_views} views in all`],
    ["training", training && `${training.steps} steps in ${training.seconds.toFixed(0)} s`],
    ...(report.mean_per_scale ?? []).map((scale) => [`${scale.width} x ${scale.height}`, scoreText(scale)]),
  ]);
  list("protocol", [
    ["scores", protocol.name],
    ["sampling", protocol.sampling && `${protocol.sampling}, ${protocol.precision}`],
    ["background", protocol.background.map((value) => +value.toFixed(3)).join(", ")],
    ["views", protocol.split && `${protocol.split}, downscale ${protocol.downscale}`],
    ["crop", protocol.crop && Object.values(protocol.crop).join(", ")],
    ["model", report.model_hash && `${protocol.method}, ${report.model_hash.slice(0, 12)}`],
    ["ground truth hash", report.truth_hash?.slice(0, 12)],
  ]);
  // A cluster has many identical devices, so they are listed by kind.
  const kinds = new Map();
  for (const { name, kernel, n_views, failure } of report.devices ?? []) {
    const kind = `${name}, kernel ${kernel}${failure ? ", then failed" : ""}`;
    kinds.set(kind, [...(kinds.get(kind) ?? []), n_views]);
  }
  const describe = ([kind, counts]) => [`${counts.length} x`, `${kind}; views: ${counts.reduce((a, b) => a + b)}`];
  const alone = [
    ["name", `${device.name} (${device.kind})`],
    ["driver", `${device.api}, ${device.driver}`],
    ["kernel", protocol.kernel],
  ];
  list("device", [
    ...(isShared ? [...kinds].map(describe) : alone),
    ["rays/s", report.rays_per_second && Math.round(report.rays_per_second).toLocaleString("en")],
    ["raybatch", report.version],
  ]);
  Object.assign(byId("peak"), { max: memory.budget_bytes, value: memory.peak_bytes });
  const size = memory.n_rays_per_batch ? `${memory.n_rays_per_batch} rays` : `tiles of ${memory.tile_size} pixels a side`;
  list("memory", [
    ["peak", `${bytes(memory.peak_bytes)} of ${bytes(memory.budget_bytes)}`],
    ["batch", `${size}, limited by ${memory.limited_by}`],
    ["by use", Object.entries(memory.bytes_by_use).map(([use, count]) => `${use} ${bytes(count)}`).join(", ")],
  ]);
  byId("training").hidden = !training;

  const named = (test) => views.filter(test).map((view) => view.name);
  const warnings = [
    ["Not scored", report.skipped],
    ["The model was trained on", named((view) => view.trained_on)],
    ["Rendered with every sample, because fast sampling was not accurate enough", named((view) => view.audit && view.sampling === "exact")],
  ];
  const texts = warnings.filter(([, names]) => names.length).map(([what, names]) => `${what}: ${names.join(", ")}`);
  byId("warnings").append(...[...report.warnings, ...texts].map((text) => element("li", {}, text)));
}

const COLUMNS = [
  { title: "view", key: (view) => view.index, text: (view) => view.name },
  { title: "PSNR", key: (view) => number(view.psnr), text: (view) => fixed(view.psnr, 2) },
  { title: "SSIM", key: (view) => view.ssim ?? -Infinity, text: (view) => fixed(view.ssim, 4) },
  { title: "seconds", key: (view) => view.seconds, text: (view) => fixed(view.seconds, 2) },
];

let chosen;
const entries = report.views.map((view) => {
  const entry = { view };
  const onclick = () => choose(entry);
  const cells = COLUMNS.map((column) => element("td", {}, column.text(view)));
  const row = element("tr", { tabIndex: -1, title: view.name, onclick }, ...cells);
  return Object.assign(entry, { row, bar: element("div", { title: `${view.name}: ${scoreText(view)}`, onclick }) });
});

function source(output, view) {
  const parts = { "#": String(view.index).padStart(3, "0"), "*": encodeURIComponent(view.name) };
  return pictures[output].replace(/[#*]/g, (marker) => parts[marker]);
}

function choose(entry) {
  chosen = entry;
  for (const other of entries) {
    other.row.setAttribute("aria-current", other === entry);
    other.row.tabIndex = other === entry ? 0 : -1;
    other.bar.className = other === entry ? "chosen" : "";
  }
  const { view } = entry;
  const facts = [`${view.name}: ${scoreText(view)}`, view.sampling, isShared && `on ${view.device}`];
  byId("title").textContent = facts.filter(Boolean).join(", ");
  for (const output of ["rgb", "truth"]) byId(output).src = source(output, view);
  const has = (output) => output in pictures && (output !== "ssim_map" || view.ssim !== null);
  const figure = ([output, caption]) => {
    const href = source(output, view);
    const image = element("img", { src: href, alt: caption });
    const node = element("figure", {}, element("a", { href }, image), element("figcaption", {}, caption));
    image.onerror = () => node.remove();
    return node;
  };
  byId("maps").replaceChildren(...Object.entries(MAPS).filter(([output]) => has(output)).map(figure));
}

function sortBy(column, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of byId("head").children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  entries.sort((a, b) => sign * (column.key(a.view) - column.key(b.view) || 0));
  byId("rows").append(...entries.map((entry) => entry.row));
  byId("chart").append(...entries.map((entry) => entry.bar));
}

function showChart() {
  const finite = report.views.map((view) => number(view.psnr)).filter(Number.isFinite);
  const low = finite.length ? Math.floor(finite.reduce((a, b) => Math.min(a, b)) - 0.5) : 0;
  const high = Math.ceil(finite.reduce((a, b) => Math.max(a, b), low + 1));
  const share = (decibels) => `${100 * Math.min(1, (decibels - low) / (high - low))}%`;
  for (const { view, bar } of entries) bar.style.height = share(number(view.psnr));
  for (const decibels of finite.length ? [low, high] : []) {
    byId("chart").appendChild(element("span", {}, `${decibels} dB`)).style.bottom = share(decibels);
  }
}

function split(percent) {
  byId("slider").value = percent;
  byId("pair").style.setProperty("--split", `${byId("slider").value}%`);
}

function onKey(event) {
  const at = entries.indexOf(chosen);
  const next = { ArrowUp: at - 1, ArrowDown: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: Infinity }[event.key];
  const nudge = { ArrowLeft: -10, ArrowRight: 10 }[event.key];
  if (next !== undefined) {
    choose(entries[Math.max(0, Math.min(next, entries.length - 1))]);
    chosen.row.focus();
  } else if (nudge) {
    split(byId("slider").valueAsNumber + nudge);
  } else {
    return;
  }
  event.preventDefault();
}

function showViews() {
  for (const column of COLUMNS) {
    const button = element("button", { onclick: () => sortBy(column, heading) }, column.title);
    const heading = byId("head").appendChild(element("th", { scope: "col" }, button));
  }
  showChart();
  sortBy(COLUMNS[0], byId("head").firstChild);
  choose(entries[0]);
  split(50);
  byId("rows").onkeydown = onKey;
  byId("slider").oninput = (event) => split(event.target.value);
  byId("pair").onpointerdown = byId("pair").onpointermove = (event) => {
    if (event.buttons) split((100 * event.offsetX) / byId("pair").clientWidth);
  };
}

showSummary();
byId("per-view").hidden = entries.length === 0;
if (entries.length > 0) showViews();
