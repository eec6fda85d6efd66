
// Draws the cameras, the keyframes, the box and the pivot over the picture. Nothing in the scene hides them.

/** A dataset with more cameras than this has only some of them drawn. */
const MAX_DRAWN_CAMERAS = 400;
/** A drawn camera is this long, and nothing nearer than this is drawn. Both are shares of the cameras' distance from the scene. */
const [CAMERA_LENGTH, NEAREST] = [0.035, 0.02];
const HANDLE_RADIUS = 8;

/** @type {(tag: string, attributes: object, title?: string) => SVGElement} */
function shape(tag, attributes, title) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (title) node.appendChild(shape("title", {})).textContent = title;
  return node;
}

/** The edges of a camera's pyramid. @type {(viewpoint: Viewpoint, aspect: number) => Vector[][]} */
function pyramid(viewpoint, aspect) {
  const [[right, up, forward], length] = [axesOf(viewpoint), CAMERA_LENGTH * state.scene.distance];
  const [middle, half] = [plus(viewpoint.position, forward, length), length * tanOfHalf(viewpoint.fov)];
  const corners = [[-1, -1], [1, -1], [1, 1], [-1, 1]].map(([x, y]) => plus(plus(middle, right, x * aspect * half), up, y * half));
  return corners.flatMap((corner, index) => [[viewpoint.position, corner], [corner, corners[(index + 1) % 4]]]);
}

/** @type {(box: number[]) => Vector[][]} */
function edgesOf(box) {
  const corner = (bits) => [0, 1, 2].map((axis) => box[axis + 3 * ((bits >> axis) & 1)]);
  const ends = [...Array(8).keys()].flatMap((bits) => [1, 2, 4].filter((bit) => !(bits & bit)).map((bit) => [bits, bits | bit]));
  return ends.map((pair) => pair.map(corner));
}

/** The middle of the side whose place is `box[side]`. @type {(box: number[], side: number) => Vector} */
const middleOfSide = (box, side) => [0, 1, 2].map((axis) => (axis === side % 3 ? box[side] : (box[axis] + box[axis + 3]) / 2));

class Overlay {
  node = byId("overlay");
  /** The corners of the rectangle that is being dragged, from the middle of the picture. @type {number[][] | undefined} */
  rectangle;

  /** Fits the picture into its pane, and draws over it. @param {{viewpoint: Viewpoint, size: number[]}} framing */
  draw(framing = this.framing) {
    const { viewpoint, size } = (this.framing = framing);
    const pane = [byId("scene").clientWidth, byId("scene").clientHeight];
    const [width, height] = size.map((side) => side * Math.min(pane[0] / size[0], pane[1] / size[1]));
    const place = { left: Math.round((pane[0] - width) / 2), top: Math.round((pane[1] - height) / 2), width, height };
    for (const [name, pixels] of Object.entries(place)) byId("frame").style[name] = `${pixels}px`;
    this.node.setAttribute("viewBox", `${-width / 2} ${-height / 2} ${width} ${height}`);
    this.project = projection(viewpoint, height);
    this.node.replaceChildren(...[...this.cameras(), ...this.keyframes(size), this.pivot(), ...this.box()].filter(Boolean));
  }

  /** Gives nothing for a point that is behind the camera. @type {(point: Vector) => number[] | undefined} */
  place(point) {
    const [x, y, depth] = this.project(point);
    return depth >= NEAREST * state.scene.distance ? [x / depth, y / depth] : undefined;
  }

  /** An SVG path of those parts of the edges that are in front of the camera. @type {(edges: Vector[][]) => string} */
  outline(edges) {
    const near = NEAREST * state.scene.distance;
    const cut = (end, other) => (end[2] >= near ? end : plus(end, plus(other, end, -1), (near - end[2]) / (other[2] - end[2])));
    const text = ([x, y, depth]) => `${(x / depth).toFixed(1)},${(y / depth).toFixed(1)}`;
    const visible = edges.map((edge) => edge.map(this.project)).filter((ends) => ends.some((end) => end[2] >= near));
    return visible.map(([a, b]) => `M${text(cut(a, b))}L${text(cut(b, a))}`).join("");
  }

  /** A camera beside the eye would fill the picture with lines. @type {(viewpoint: Viewpoint) => boolean} */
  isClear = ({ position }) => this.project(position)[2] > 10 * CAMERA_LENGTH * state.scene.distance;

  cameras() {
    const views = byId("draws-cameras").checked && state.view === undefined ? state.scene.views : [];
    const step = Math.ceil(views.length / MAX_DRAWN_CAMERAS);
    return views.map(({ name, viewpoint, size, is_held_out }, index) => {
      if (index % step > 0 || !this.isClear(viewpoint)) return undefined;
      const d = this.outline(pyramid(viewpoint, size[0] / size[1]));
      return shape("path", { d, class: is_held_out ? "camera held-out" : "camera", "data-view": index }, name);
    });
  }

  /** @param {number[]} size */
  keyframes([width, height]) {
    const keyframes = state.view === undefined ? state.keyframes : [];
    const legs = keyframes.slice(1).map(({ position }, index) => [keyframes[index].position, position]);
    const edges = [...legs, ...keyframes.filter(this.isClear).flatMap((keyframe) => pyramid(keyframe, width / height))];
    return edges.length > 0 ? [shape("path", { d: this.outline(edges), class: "keyframe" })] : [];
  }

  pivot() {
    const at = state.showsPivot && this.place(state.camera.pivot);
    return at && shape("circle", { cx: at[0], cy: at[1], r: 4, class: "pivot" });
  }

  box() {
    // Through a known camera nothing is drawn, so that the render can be compared with its photograph.
    const box = state.view === undefined || state.tool === "box" ? state.box : undefined;
    if (this.rectangle) {
      const [[left, top], [right, bottom]] = this.rectangle;
      return [shape("path", { d: `M${left},${top}H${right}V${bottom}H${left}Z`, class: "box" })];
    }
    const handles = (box ?? []).map((_, side) => {
      const at = this.place(middleOfSide(box, side));
      return at && shape("circle", { cx: at[0], cy: at[1], r: HANDLE_RADIUS, class: "handle", "data-side": side }, `${"XYZ"[side % 3]}${+(side > 2)}`);
    });
    return [box && shape("path", { d: this.outline(edgesOf(box)), class: "box" }), ...handles];
  }

  /** Moves a side of the box along its axis, so that its dot follows the pointer. @type {(side: number, shift: number[]) => void} */
  dragSide(side, [dx, dy]) {
    const [{ box }, axis] = [state, side % 3];
    const [middle, step] = [middleOfSide(box, side), state.scene.distance / 1000];
    const [from, to] = [0, step].map((by) => this.place(middle.map((value, index) => value + by * (index === axis))));
    if (!from || !to) return;
    const [x, y] = [to[0] - from[0], to[1] - from[1]];
    // An axis that points at the camera hardly moves on the screen, and the side must not fly off along it.
    const moved = box[side] + (step * (dx * x + dy * y)) / Math.max(x * x + y * y, 0.01);
    box[side] = +(side < 3 ? Math.min(moved, box[side + 3] - step) : Math.max(moved, box[axis] + step)).toPrecision(7);
  }
}
