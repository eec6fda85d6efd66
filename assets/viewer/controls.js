
// Turns the mouse, touches and keys into moves of the camera.

/** A press that moves by fewer pixels than this is a click. */
const CLICK_SLACK = 5;
/** A drag across the height of the pane orbits by this many radians. */
const ORBIT_PER_HEIGHT = Math.PI;
/** A held key moves the camera as a drag of this many heights of the pane does in a second. A tap counts as `TAP` seconds. */
const [KEY_SPEED, TAP] = [0.4, 0.05];
/** The camera stays within these multiples of the known cameras' distance from its pivot. */
const DISTANCE_LIMITS = [0.01, 100];

const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
/** These go by a key's place on the keyboard, whatever its letter. */
const FLIGHTS = { KeyA: [-1, 0, 0], KeyD: [1, 0, 0], KeyQ: [0, -1, 0], KeyE: [0, 1, 0], KeyS: [0, 0, -1], KeyW: [0, 0, 1] };
const ZOOMS = { "+": 1, "=": 1, "-": -1 };

class Controls {
  node = byId("scene");
  /** The last position of each pointer that is down. @type {Map<number, number[]>} */
  pointers = new Map();
  /** What each held key does in some seconds. @type {Map<string, (seconds: number) => void>} */
  held = new Map();

  /** @param {Overlay} overlay @param {{moved: Function, clicked: Function, boxed: Function, jumped: Function, changed: Function}} on */
  constructor(overlay, on) {
    Object.assign(this, { overlay, on });
    const { node } = this;
    node.onpointerdown = (event) => this.press(event);
    node.onpointermove = (event) => this.drag(event);
    node.onpointerup = (event) => this.release(event);
    node.onlostpointercapture = (event) => this.pointers.delete(event.pointerId);
    node.oncontextmenu = (event) => event.preventDefault();
    node.addEventListener("wheel", (event) => this.scroll(event), { passive: false });
    addEventListener("keydown", (event) => this.hold(event));
    addEventListener("keyup", (event) => this.held.delete(event.code));
    addEventListener("blur", () => this.held.clear());
  }

  /** `shift` is in heights of the pane. @type {(tool: string, shift: number[]) => void} */
  move(tool, [x, y]) {
    const { camera } = state;
    const span = 2 * tanOfHalf(camera.fov);
    if (tool === "pan") camera.slide([-x * span, y * span, 0]);
    else if (tool === "fly") camera.turnAbout(-x * span, -y * span, camera.position);
    else camera.turnAbout(x * ORBIT_PER_HEIGHT, y * ORBIT_PER_HEIGHT, camera.pivot);
    this.on.moved();
  }

  /** Halves the distance to the pivot this many times, or flies as far without stopping at it. @param {number} steps */
  zoom(steps) {
    const [{ camera }, [least, most]] = [state, DISTANCE_LIMITS.map((times) => times * state.scene.distance)];
    if (state.tool === "fly") camera.slide([0, 0, steps / 2]);
    else camera.approach(clamp(camera.distance / 2 ** steps, least, most));
    this.on.moved();
  }

  /** A pointer's place from the middle of the picture. @type {(event: PointerEvent) => number[]} */
  placeOf({ clientX, clientY }) {
    const { left, top, width, height } = byId("frame").getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  /** @param {PointerEvent} event */
  press(event) {
    this.node.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, [event.clientX, event.clientY]);
    const { side, view } = event.target.dataset;
    const tool = event.button > 0 || event.shiftKey || this.pointers.size > 1 ? "pan" : state.tool;
    this.gesture = { tool, side, view, start: this.placeOf(event), isClick: event.button === 0 && this.pointers.size === 1 };
    this.overlay.rectangle = undefined;
  }

  /** Two pointers pan and zoom. @param {PointerEvent} event */
  drag(event) {
    const [now, before, { gesture }] = [[event.clientX, event.clientY], this.pointers.get(event.pointerId), this];
    if (!before) return;
    const shift = plus(now, before, -1);
    if (gesture.isClick && Math.hypot(...shift) < CLICK_SLACK) return;
    gesture.isClick = false;
    this.pointers.set(event.pointerId, now);
    const other = [...this.pointers.values()].find((point) => point !== now);
    const apart = (point) => Math.max(1, Math.hypot(...plus(point, other, -1)));
    if (other) this.zoom(Math.log2(apart(now) / apart(before)));
    if (gesture.side) {
      this.overlay.dragSide(+gesture.side, shift);
      this.on.changed();
    } else if (gesture.tool === "box") {
      this.overlay.rectangle = [gesture.start, this.placeOf(event)];
      this.overlay.draw();
    } else {
      this.move(gesture.tool, shift.map((pixels) => pixels / this.node.clientHeight / this.pointers.size));
    }
  }

  /** @param {PointerEvent} event */
  release(event) {
    if (!this.pointers.has(event.pointerId)) return;
    const [{ isClick, view, side }, { rectangle }] = [this.gesture, this.overlay];
    this.overlay.rectangle = undefined;
    if (rectangle) this.on.boxed(rectangle);
    else if (isClick && view) this.on.jumped(+view);
    else if (isClick && !side) this.on.clicked(this.placeOf(event));
  }

  /** @param {WheelEvent} event */
  scroll(event) {
    event.preventDefault();
    this.zoom(-(event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : 30 * event.deltaY) / 600);
  }

  /** @param {KeyboardEvent} event */
  hold(event) {
    const { key, code, shiftKey, target } = event;
    const isForScene = target === this.node || target === document.body;
    const isTyping = target.matches("select, input[type=text], input[type=number]");
    if (event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
    const tool = shiftKey ? "pan" : state.tool;
    let act;
    if (key === "Enter" && isForScene) this.on.clicked([0, 0]);
    else if (key in ARROWS && isForScene) act = (length) => this.move(tool, ARROWS[key].map((sign) => sign * length));
    else if (key in ZOOMS) act = (length) => this.zoom(3 * ZOOMS[key] * length);
    else if (code in FLIGHTS) act = (length) => this.fly(FLIGHTS[code].map((sign) => sign * length));
    if (!act) return;
    event.preventDefault();
    if (this.held.has(code)) return;
    this.held.set(code, (seconds) => act(KEY_SPEED * seconds));
    this.held.get(code)(TAP);
    if (!this.isRepeating) this.repeat(performance.now() + 1000 * TAP);
  }

  /** @param {Vector} steps */
  fly(steps) {
    state.camera.slide(steps);
    this.on.moved();
  }

  /** Applies the held keys at each frame of the display. @param {number} since */
  repeat(since) {
    this.isRepeating = this.held.size > 0;
    if (!this.isRepeating) return;
    requestAnimationFrame((now) => {
      if (now > since) this.held.forEach((act) => act(Math.min((now - since) / 1000, 0.1)));
      this.repeat(Math.max(now, since));
    });
  }
}
