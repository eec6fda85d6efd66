
// What the page shows, and the address that holds it.

/** The size of the picture, if it follows the window, has at most this many pixels a side. */
const MAX_WINDOW_SIDE = 1600;
const VIEWER_LAYERS = ["rgb", "depth", "normals", "density_normals", "opacity"];

const state = {
  /** What the server says about the model and its cameras. It is missing until the model has loaded. */
  scene: undefined,
  /** @type {Camera} */
  camera: undefined,
  /** The index of the known camera that is looked through, until the user moves. @type {number | undefined} */
  view: undefined,
  layer: "rgb",
  /** It is "window", or a size such as "640x480". */
  size: "window",
  /** What a drag does. */
  tool: "orbit",
  /** The two corners of the box for `mesh`, as X0, Y0, Z0, X1, Y1, Z1. @type {number[] | undefined} */
  box: undefined,
  /** @type {Viewpoint[]} */
  keyframes: JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]"),
  /** Whether the pivot is drawn, which it is once the user has chosen it. */
  showsPivot: false,
};

/** Gives `count` finite numbers, or nothing. @type {(text: string | undefined, count: number) => number[] | undefined} */
function numbersIn(text, count) {
  const numbers = text?.split(/[,x]/).map((part) => (part.trim() ? +part : NaN));
  return numbers?.length === count && numbers.every(Number.isFinite) ? numbers : undefined;
}

/** @type {(text?: string) => number[] | undefined} */
function boxIn(text) {
  const ends = numbersIn(text?.replace(/^\s*--box[= ]/, ""), 6);
  return ends && [0, 1, 2].every((axis) => ends[axis] < ends[axis + 3]) ? ends : undefined;
}

/** The size of the final picture through the free camera. @returns {number[]} */
function freeSize() {
  const pane = [byId("scene").clientWidth, byId("scene").clientHeight];
  const scale = Math.min(1, MAX_WINDOW_SIDE / Math.max(...pane));
  return numbersIn(state.size, 2) ?? pane.map((side) => Math.max(1, Math.round(scale * side)));
}

/** What the server is to render. @returns {object} */
function currentShot() {
  return state.view === undefined ? { free: { viewpoint: state.camera.viewpoint, size: freeSize() } } : { view: state.view };
}

/** The viewpoint and the size of the picture that is wanted. @returns {{viewpoint: Viewpoint, size: number[]}} */
const currentFraming = () => currentShot().free ?? state.scene.views[state.view];

/** Puts the free camera at a known one, so that all of that one's picture is in view. @param {{viewpoint: Viewpoint, size: number[]}} known */
function standAt({ viewpoint, size }) {
  const [[width, height], { position, direction }] = [freeSize(), viewpoint];
  const wider = Math.max(1, size[0] / size[1] / (width / height));
  const fov = Math.min(120, (360 / Math.PI) * Math.atan(wider * tanOfHalf(viewpoint.fov)));
  const ahead = dot(plus(state.scene.centre, position, -1), direction);
  const pivot = plus(position, direction, Math.max(ahead, state.scene.distance / 4));
  state.camera = new Camera({ position, direction, up: state.camera?.up ?? state.scene.up, fov }, pivot);
  state.showsPivot = false;
}

function writeAddress() {
  const { camera, view, layer, size, box, scene } = state;
  const pivot = camera.pivot.map((value) => +value.toPrecision(8));
  setAddress({
    ...(view === undefined ? { ...camera.viewpoint, pivot } : { view: scene.views[view].name }),
    ...{ layer, size },
    ...(box && { box }),
    ...(byId("error-scale").value !== DEFAULT_ERROR_SCALE && { scale: byId("error-scale").value }),
  });
}

/** Returns what is wrong with the address, if anything is. @returns {string} */
function readAddress() {
  const fields = addressFields();
  const [position, direction, up, pivot] = ["position", "direction", "up", "pivot"].map((key) => numbersIn(fields[key], 3));
  const view = state.scene.views.findIndex(({ name }) => name === fields.view);
  Object.assign(state, {
    view: view < 0 ? undefined : view,
    layer: VIEWER_LAYERS.includes(fields.layer) ? fields.layer : "rgb",
    size: numbersIn(fields.size, 2)?.join("x") ?? "window",
    box: boxIn(fields.box),
  });
  setErrorScale(fields.scale);
  const hasCamera = position && [direction, up].every((it) => it?.some(Boolean)) && fields.fov > 0 && fields.fov < 179;
  if (hasCamera) {
    const viewpoint = { position, direction, up, fov: +fields.fov };
    const isApart = pivot?.some((value, axis) => value !== position[axis]);
    state.camera = new Camera(viewpoint, isApart ? pivot : plus(position, unit(direction), state.scene.distance));
    return "";
  }
  standAt(state.scene.views[view] ?? state.scene.first);
  if (fields.view !== undefined && view < 0) return `There is no view named ${fields.view}, so the first view is shown.`;
  return fields.position === undefined ? "" : "The camera in the address is incomplete, so the first view is shown.";
}
