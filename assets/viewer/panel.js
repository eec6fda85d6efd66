
// The panel beside the picture. It joins the state, the server, the overlay and the controls.

const TOOLS = ["orbit", "pan", "fly", "box"];
const SIZES = ["window", "320x240", "640x480", "800x800", "1280x720", "1920x1080"];
const UP_AXES = { x: [1, 0, 0], y: [0, 1, 0], z: [0, 0, 1], "-x": [-1, 0, 0], "-y": [0, -1, 0], "-z": [0, 0, -1] };
const PATH_FILE = "camera_path.json";

const overlay = new Overlay();
const pictures = new Pictures(showAnswer);
/** The view whose photograph is on the page, and the promise that it is. */
let photograph = {};
let addressTimer;

/** @type {(list: HTMLElement, facts: string[][]) => void} */
function showFacts(list, facts) {
  list.replaceChildren(...facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
}

/** @type {(value: number) => string} */
const brief = (value) => `${+value.toPrecision(4)}`;

/** Brings the page in line with the state, and asks for its picture. */
function update() {
  const { scene, camera, view, layer, size, tool, box, keyframes } = state;
  byId("panes").classList.toggle("with-photograph", Boolean(scene.views[view]?.has_photograph));
  pictures.want({ shot: currentShot(), layer, revision: scene.revision });
  if (pictures.shown !== pictures.wanted) showQuality("stale", "rendering");
  overlay.draw(overlay.framing ?? currentFraming());

  for (const input of document.querySelectorAll("fieldset input")) input.checked = input.value === state[input.name];
  if (![...byId("size").options].some((option) => option.value === size)) byId("size").append(element("option", {}, size));
  byId("size").value = size;
  byId("up").value = Object.keys(UP_AXES).find((name) => `${UP_AXES[name]}` === `${camera.up}`) ?? "as found";
  byId("views").value = view ?? "";
  byId("scene").dataset.tool = tool;
  byId("fov").value = camera.fov;
  byId("degrees").textContent = `${Math.round(camera.fov)}\u00b0`;
  byId("save-path").disabled = keyframes.length === 0;
  byId("path-command").textContent = keyframes.length > 0 ? `${scene.commands.render} --path ${PATH_FILE} --out frames` : "";
  byId("copy-box").disabled = !box;
  byId("box-command").textContent = box ? `${scene.commands.mesh} --box=${box} --out mesh.ply` : "";
  if (document.activeElement !== byId("box")) byId("box").value = box ?? "";
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, ADDRESS_DELAY);
}

/** @param {object} fields */
function change(fields) {
  Object.assign(state, fields);
  tellTrouble("address", "");
  update();
}

/** @type {(kind: string, text: string) => void} */
function showQuality(kind, text) {
  // While the camera moves, the words of the last preview still hold.
  if (kind === "stale" && byId("quality").dataset.state === "preview") return;
  byId("quality").dataset.state = kind;
  byId("quality").textContent = text;
}

/** The overlay follows the picture that is shown, which may be behind the camera. */
function showAnswer({ shot, layer }, facts, isNew) {
  const [size, isCurrent] = [`${byId("picture").width} x ${byId("picture").height}`, pictures.shown === pictures.wanted];
  const progress = facts.progress === null ? "" : `, final ${Math.floor(100 * facts.progress)}% done`;
  if (facts.is_final && isCurrent) showQuality("final", `final, ${size}, as render gives it`);
  else showQuality("preview", `preview, ${size}${progress}`);
  if (!isNew) return;
  const view = state.scene.views[shot.view];
  overlay.draw(shot.free ?? view);
  showLegend(layer, facts, Boolean(view?.has_photograph) && layer === "rgb");
  const scores = facts.scores && `: PSNR ${fixed(facts.scores.psnr, 2)} dB, SSIM ${fixed(facts.scores.ssim, 4)}`;
  Object.assign(byId("scores"), { hidden: !view, textContent: `${view?.name}${scores ?? ""}` });
  if (view?.has_photograph) showPhotograph(shot.view, facts.is_final && layer === "rgb");
}

/** Only the final colours have an error that means anything. @type {(view: number, hasError: boolean) => Promise<void>} */
async function showPhotograph(view, hasError) {
  const [canvas, { id }] = [byId("photograph"), pictures.facts];
  byId("error").hidden = true;
  byId("error-name").textContent = state.layer === "rgb" ? "error, once the render is final" : "error, with the layer render";
  try {
    if (photograph.view !== view) {
      canvas.hidden = true;
      const loaded = ask(`photograph/${view}`).then((response) => response.blob());
      photograph = { view, loaded: loaded.then((blob) => photograph.view === view && paint(canvas, blob)) };
    }
    await photograph.loaded;
  } catch (error) {
    photograph = {};
    return tellTrouble("photograph", error.message);
  }
  if (id !== pictures.facts.id) return;
  tellTrouble("photograph", "");
  [canvas.hidden, byId("error").hidden] = [false, !hasError];
  if (!hasError) return;
  drawError(byId("picture"), canvas, [canvas.width, canvas.height]);
  byId("error-name").textContent = "error";
}

/** The pixel of the final picture at a place from its middle. @type {(place: number[]) => number[]} */
function pixelAt(place) {
  const [{ width }, { size }] = [byId("frame").getBoundingClientRect(), currentFraming()];
  return place.map((offset, axis) => clamp(Math.floor(size[axis] / 2 + (offset * size[0]) / width), 0, size[axis] - 1));
}

/** Gives nothing if the server refuses. @type {(route: string, body: object) => Promise<object | undefined>} */
async function measure(route, body) {
  try {
    const answer = await (await ask(route, { shot: currentShot(), ...body })).json();
    tellTrouble("measure", "");
    return answer;
  } catch (error) {
    return tellTrouble("measure", error.message);
  }
}

/** @param {number[]} place */
async function pick(place) {
  const pixel = pixelAt(place);
  const found = await measure("pixel", { pixel });
  if (!found) return;
  const { opacity, depth, position } = found;
  const surface = position ? [["depth", brief(depth)], ["position", position.map(brief).join(", ")]] : [["depth", "no surface"]];
  showFacts(byId("pixel"), [["pixel", pixel.join(", ")], ["opacity", opacity.toFixed(3)], ...surface]);
  if (!position) return;
  state.camera.pivot = position;
  change({ showsPivot: true });
}

/** @param {number[][]} rectangle */
async function enclose(rectangle) {
  const box = await measure("box", { corners: rectangle.map(pixelAt) });
  change(box ? { box, tool: "orbit" } : {});
}

/** @param {number} view */
function jump(view) {
  standAt(state.scene.views[view]);
  change({ view });
}

/** @param {Viewpoint[]} keyframes */
function setKeyframes(keyframes) {
  sessionStorage.setItem(location.pathname, JSON.stringify(keyframes));
  const buttons = keyframes.map((keyframe, index) => {
    const camera = () => new Camera(keyframe, plus(keyframe.position, unit(keyframe.direction), state.camera.distance));
    const go = element("button", { ariaLabel: `Go to keyframe ${index + 1}`, onclick: () => change({ camera: camera(), view: undefined }) }, `${index + 1}`);
    const onclick = () => setKeyframes(keyframes.filter((other) => other !== keyframe));
    return element("span", { className: "buttons" }, go, element("button", { ariaLabel: `Remove keyframe ${index + 1}`, onclick }, "\u00d7"));
  });
  byId("keyframes").replaceChildren(...buttons);
  Object.assign(state, { keyframes });
  update();
}

function savePath() {
  if (!byId("seconds").reportValidity()) return;
  const path = { format: 1, size: freeSize(), seconds: byId("seconds").valueAsNumber, loop: byId("loop").checked, viewpoints: state.keyframes };
  const href = URL.createObjectURL(new Blob([`${JSON.stringify(path, null, 1)}\n`], { type: "application/json" }));
  element("a", { href, download: PATH_FILE }).click();
  URL.revokeObjectURL(href);
}

function addControls() {
  byId("layers").append(...VIEWER_LAYERS.map((layer) => choice("layer", layer, LAYERS[layer].name, () => change({ layer }))));
  byId("tools").append(...TOOLS.map((tool) => choice("tool", tool, tool, () => change({ tool }))));
  byId("size").append(...SIZES.map((size) => element("option", {}, size)));
  byId("up").append(...["as found", ...Object.keys(UP_AXES)].map((name) => element("option", {}, name)));
  const changeCamera = (fields) => change({ camera: new Camera({ ...state.camera, ...fields }, state.camera.pivot), view: undefined });
  byId("size").onchange = (event) => change({ size: event.target.value, view: undefined });
  byId("up").onchange = (event) => changeCamera({ up: UP_AXES[event.target.value] ?? state.scene.up });
  byId("fov").oninput = (event) => changeCamera({ fov: event.target.valueAsNumber });
  byId("home").onclick = () => {
    standAt(state.scene.first);
    change({ view: undefined });
  };
  const count = () => state.scene.views.length;
  byId("previous").onclick = () => jump(((state.view ?? 0) + count() - 1) % count());
  byId("next").onclick = () => jump(((state.view ?? -1) + 1) % count());
  byId("views").onchange = ({ target }) => (target.value ? jump(+target.value) : change({ view: undefined }));
  byId("draws-cameras").onchange = () => overlay.draw();
  byId("add-keyframe").onclick = () => setKeyframes([...state.keyframes, state.camera.viewpoint]);
  byId("save-path").onclick = savePath;
  byId("box").onchange = ({ target }) => {
    const box = boxIn(target.value);
    target.setCustomValidity(box || !target.value ? "" : "Write X0,Y0,Z0,X1,Y1,Z1, with the low corner first.");
    if (target.reportValidity()) change({ box });
  };
  byId("copy-box").onclick = () => navigator.clipboard.writeText(`--box=${state.box}`).catch(() => byId("box").select());
  new Controls(overlay, { moved: () => change({ view: undefined }), clicked: pick, boxed: enclose, jumped: jump, changed: update });
  new ResizeObserver(update).observe(byId("scene"));
  addEventListener("hashchange", () => {
    tellTrouble("address", readAddress());
    update();
  });
}

/** A later checkpoint of a watched run keeps the camera. @param {object} scene */
function showScene(scene) {
  const isFirst = !state.scene;
  Object.assign(state, { scene, view: state.view < scene.views.length ? state.view : undefined });
  document.title = byId("name").textContent = scene.title;
  showFacts(byId("facts"), scene.facts);
  byId("dataset").hidden = scene.views.length === 0;
  const options = scene.views.map(({ name }, value) => element("option", { value }, name));
  byId("views").replaceChildren(element("option", { value: "" }, "free camera"), ...options);
  if (isFirst) {
    addControls();
    tellTrouble("address", readAddress());
    document.querySelector("aside").inert = false;
  }
  setKeyframes(state.keyframes);
}

prepareErrorLegend(update);
showLegend("rgb", {}, false);
followServer(showScene, () => pictures.keepUp());
