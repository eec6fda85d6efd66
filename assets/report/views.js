
// The list of views, the player of a camera path, and the address, which holds what is being shown.

const MODES = { divider: "divider", side: "side by side", alone: "alone" };

const maxDrop = report.gates.checks.find((check) => check.gate === "max-drop")?.limit;
/** @type {(view: object) => string} */
const changeText = (view) => `${number(view.psnr_change) >= 0 ? "+" : ""}${fixed(view.psnr_change, 2)}`;
const CHANGE = { title: "change", key: (view) => number(view.psnr_change), text: changeText };
const SECONDS = { title: "seconds", key: (view) => view.seconds, text: (view) => fixed(view.seconds, 2) };
const SCORES = data.metrics.map(({ key, title, digits }) => ({ title, key: (view) => number(view[key]), text: (view) => fixed(view[key], digits) }));
const NAME = { title: report.fps ? "frame" : "view", key: (view) => view.index, text: (view) => view.name };
// The change is the PSNR's, and stands beside it so that it fits on a narrow screen.
const COLUMNS = maxDrop === undefined ? [NAME, ...SCORES, SECONDS] : [NAME, SCORES[0], CHANGE, ...SCORES.slice(1)];

/** @type {(view: object) => string} */
function describe(view) {
  const scores = data.metrics.map(({ key, title, digits }) => `${title} ${fixed(view[key], digits)}`);
  const change = view.psnr_change !== undefined && `${changeText(view)} dB from the baseline`;
  const device = report.devices?.length > 1 && `on ${view.device}`;
  return `${view.name}: ${[...scores, change, `${view.width} x ${view.height}`, device].filter(Boolean).join(", ")}`;
}

const entries = report.views.map((view) => {
  const onclick = () => choose(entry);
  const cells = COLUMNS.map((column) => element("td", {}, column.text(view)));
  if (-number(view.psnr_change) > maxDrop) cells[COLUMNS.indexOf(CHANGE)].className = "worse";
  const row = element("tr", { tabIndex: -1, title: view.name, onclick }, ...cells);
  const entry = { view, row, bar: element("div", { title: describe(view), onclick }) };
  return entry;
});
/** A path's frames keep their order when the table is sorted. Other views follow the table. */
const sequence = report.fps ? [...entries] : entries;
const shown = { entry: undefined, layer: layers[0], mode: hasPhotographs ? "divider" : "alone" };
const panes = new Panes(() => {
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, ADDRESS_DELAY);
});
let addressTimer, playTimer;

/** @param {{entry?: object, layer?: string, mode?: string}} change */
function show(change) {
  const { entry, layer, mode } = Object.assign(shown, change);
  for (const other of entries) {
    other.row.setAttribute("aria-current", other === entry);
    other.row.tabIndex = other === entry ? 0 : -1;
    other.bar.className = other === entry ? "chosen" : "";
  }
  // `scrollIntoView` would scroll the page too, and take the pictures out of sight on a phone.
  const [list, { offsetTop, offsetHeight }] = [entry.row.closest(".scroll"), entry.row];
  list.scrollTop = clamp(list.scrollTop, offsetTop + offsetHeight - list.clientHeight, offsetTop - offsetHeight);
  byId("title").textContent = describe(entry.view);
  byId("frame").value = sequence.indexOf(entry);
  for (const input of document.querySelectorAll("fieldset input")) input.checked = input.value === shown[input.name];
  panes.node.dataset.mode = mode;
  panes.resize([entry.view.width, entry.view.height]);
  showLayer(layer, entry.view);
  if (!playTimer) writeAddress();
}

/** Shows the view that the user has chosen, and stops a path that is playing. @param {object} entry */
function choose(entry) {
  byId("unknown-view").textContent = "";
  play(false);
  show({ entry });
}

/** @type {(order: object[], count: number) => void} */
const advance = (order, count) => choose(order[clamp(order.indexOf(shown.entry) + count, 0, order.length - 1)]);

function writeAddress() {
  const [zoom, x, y, divider] = [panes.zoom, ...panes.centre, panes.split].map((value) => +value.toFixed(2));
  const { entry, layer, mode } = shown;
  setAddress({
    ...{ view: entry.view.name, layer, mode },
    ...(zoom > 1 && { zoom, x, y }),
    ...(divider !== 50 && { divider }),
    ...(byId("error-scale").value !== DEFAULT_ERROR_SCALE && { scale: byId("error-scale").value }),
  });
}

function readAddress() {
  const { view, layer, mode, zoom, x, y, divider, scale } = addressFields();
  const [named, isLink] = [entries.find((entry) => entry.view.name === view), location.hash.length > 1];
  byId("unknown-view").textContent = view === undefined || named ? "" : `This run has no view named ${view}, so another is shown.`;
  setErrorScale(scale);
  panes.divideAt(Number.isFinite(+divider) ? +divider : 50);
  play(false);
  show({
    entry: named ?? sequence[0],
    layer: layers.includes(layer) ? layer : shown.layer,
    mode: hasPhotographs && Object.hasOwn(MODES, mode) ? mode : shown.mode,
  });
  Object.assign(panes, { zoom: +zoom || 1, centre: [+x || 0, +y || 0] }).draw();
  writeAddress();
  if (isLink) byId("pictures").scrollIntoView({ block: "nearest" });
}

/** @param {boolean} isOn */
function play(isOn) {
  clearInterval(playTimer);
  const nextFrame = () => loading || show({ entry: sequence[(sequence.indexOf(shown.entry) + 1) % sequence.length] });
  playTimer = isOn ? setInterval(nextFrame, 1000 / report.fps) : undefined;
  byId("play").textContent = isOn ? "Pause" : "Play";
  byId("title").ariaLive = isOn ? "off" : "polite";
}

/** @param {object} column */
function sortBy(column) {
  const heading = byId("head").children[COLUMNS.indexOf(column)];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of byId("head").children) other.removeAttribute("aria-sort");
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = (entry) => column.key(entry.view) ?? Infinity;
  entries.sort((a, b) => sign * (key(a) - key(b) || 0));
  byId("rows").append(...entries.map((entry) => entry.row));
  byId("chart").append(...entries.map((entry) => entry.bar));
}

function showChart() {
  const finite = report.views.map((view) => number(view.psnr)).filter(Number.isFinite);
  byId("chart").hidden = finite.length === 0;
  byId("chart").style.setProperty("--gap", entries.length < 80 ? "2px" : "0");
  const low = Math.floor(finite.reduce((a, b) => Math.min(a, b), Infinity) - 0.5);
  const high = Math.ceil(finite.reduce((a, b) => Math.max(a, b), low + 1));
  const share = (decibels) => `${100 * Math.min(1, (decibels - low) / (high - low))}%`;
  for (const { view, bar } of entries) bar.style.height = share(number(view.psnr));
  for (const decibels of [low, high]) {
    byId("chart").appendChild(element("span", {}, `${decibels} dB`)).style.bottom = share(decibels);
  }
}

function addControls() {
  for (const column of COLUMNS) {
    byId("head").append(element("th", { scope: "col" }, element("button", { onclick: () => sortBy(column) }, column.title)));
  }
  byId("layers").append(...layers.map((layer) => choice("layer", layer, LAYERS[layer].name, () => show({ layer }))));
  byId("modes").append(...Object.entries(MODES).map(([mode, text]) => choice("mode", mode, text, () => show({ mode }))));
  byId("modes").hidden = !hasPhotographs;
  byId("previous").onclick = () => advance(sequence, -1);
  byId("next").onclick = () => advance(sequence, 1);
  const onKeys = (order, steps, then) => (event) => {
    if (!Object.hasOwn(steps, event.key)) return;
    event.preventDefault();
    advance(order, steps[event.key]);
    then?.();
  };
  const inList = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
  byId("rows").onkeydown = onKeys(entries, inList, () => shown.entry.row.focus());
  panes.node.onkeydown = onKeys(sequence, { PageUp: -1, PageDown: 1 });

  byId("player").hidden = !report.fps;
  byId("play").onclick = () => (playTimer ? choose(shown.entry) : play(true));
  byId("frame").max = entries.length - 1;
  byId("frame").oninput = (event) => choose(sequence[event.target.valueAsNumber]);
}

byId("per-view").hidden = entries.length === 0 || layers.length === 0;
if (!byId("per-view").hidden) {
  const startsPlaying = report.fps && !location.hash && !matchMedia("(prefers-reduced-motion)").matches;
  addControls();
  prepareErrorLegend(writeAddress);
  showChart();
  sortBy(maxDrop === undefined ? NAME : CHANGE);
  readAddress();
  addEventListener("hashchange", readAddress);
  if (startsPlaying) play(true);
}
