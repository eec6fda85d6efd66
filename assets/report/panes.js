
// Two panes that pan and zoom together, and the divider between them.

/** At the greatest zoom, a pixel of the picture is this many pixels of the page wide. */
const MAX_SCALE = 64;
const ZOOM_STEP = 2;
/** An arrow key pans by this many pixels of the page, and moves the divider by this percentage. */
const [PAN_STEP, DIVIDER_STEP] = [60, 5];

class Panes {
  node = byId("viewer");
  /** The picture's size, and the point of it that is in the middle of each pane, in its own pixels. */
  size = [1, 1];
  centre = [0.5, 0.5];
  /** 1 fits the picture to a pane. */
  zoom = 1;
  split = 50;
  /** The last position of each pointer that is down. @type {Map<number, number[]>} */
  pointers = new Map();

  /** @param {() => void} onMove is called when the user pans, zooms or moves the divider. */
  constructor(onMove) {
    this.onMove = onMove;
    const { node } = this;
    node.onpointerdown = (event) => {
      if (event.button !== 0) return;
      node.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, [event.clientX, event.clientY]);
    };
    node.onpointermove = (event) => this.drag(event);
    node.onlostpointercapture = (event) => this.pointers.delete(event.pointerId);
    node.ondblclick = (event) => this.zoomBy(ZOOM_STEP, [event.clientX, event.clientY]);
    node.addEventListener("wheel", (event) => this.scroll(event), { passive: false });
    node.addEventListener("keydown", (event) => this.press(event));
    byId("zoom-in").onclick = () => this.zoomBy(ZOOM_STEP);
    byId("zoom-out").onclick = () => this.zoomBy(1 / ZOOM_STEP);
    byId("fit").onclick = () => this.zoomBy(0);
    this.listenToDivider(byId("divider"));
    new ResizeObserver(() => this.draw()).observe(byId("render"));
  }

  /** @param {HTMLElement} divider */
  listenToDivider(divider) {
    // The divider keeps its distance from the pointer, so that it does not jump when it is taken off centre.
    let offset = 0;
    const percentAt = (event) => (100 * (event.clientX - this.node.getBoundingClientRect().left)) / this.node.clientWidth;
    divider.onpointerdown = (event) => {
      event.stopPropagation();
      divider.setPointerCapture(event.pointerId);
      offset = this.split - percentAt(event);
    };
    divider.onpointermove = (event) => {
      if (divider.hasPointerCapture(event.pointerId)) this.moveDivider(percentAt(event) + offset);
    };
    divider.onkeydown = (event) => {
      const step = { ArrowLeft: -DIVIDER_STEP, ArrowRight: DIVIDER_STEP, Home: -100, End: 100 }[event.key];
      if (step === undefined) return;
      event.stopPropagation();
      event.preventDefault();
      this.moveDivider(this.split + step);
    };
    this.divideAt(this.split);
  }

  /** @param {number} percent */
  moveDivider(percent) {
    this.divideAt(percent);
    this.onMove();
  }

  /** @param {number} percent */
  divideAt(percent) {
    this.split = clamp(percent, 0, 100);
    this.node.style.setProperty("--split", `${this.split}%`);
    byId("divider").setAttribute("aria-valuenow", Math.round(this.split));
  }

  /** Another view of the same size keeps the place and the zoom. @param {number[]} size */
  resize(size) {
    this.centre = this.centre.map((at, axis) => (at * size[axis]) / this.size[axis]);
    this.size = size;
    const properties = { width: `${size[0]}px`, height: `${size[1]}px`, aspect: size[0] / size[1] };
    for (const [name, value] of Object.entries(properties)) this.node.style.setProperty(`--${name}`, value);
    this.draw();
  }

  /** @returns {number[]} */
  get pane() {
    return [byId("render").clientWidth, byId("render").clientHeight];
  }

  /** The pixels of the page for each pixel of the picture, at a zoom of 1. @returns {number} */
  get fitted() {
    return Math.min(...this.pane.map((side, axis) => side / this.size[axis])) || 1;
  }

  /** @returns {number} */
  get scale() {
    return this.fitted * this.zoom;
  }

  /** How far a point of the window is from the middle of the pane that it is in. @type {(point: number[]) => number[]} */
  fromMiddle([x, y]) {
    const second = byId("photograph").getBoundingClientRect();
    const box = second.width > 0 && x >= second.left ? second : byId("render").getBoundingClientRect();
    return [x - box.left - box.width / 2, y - box.top - box.height / 2];
  }

  /** The picture stays still under `point`, or in the middle. @type {(factor: number, point?: number[]) => void} */
  zoomBy(factor, point) {
    const [offset, before] = [point ? this.fromMiddle(point) : [0, 0], this.scale];
    this.zoom = this.allowed(this.zoom * factor);
    this.panBy(offset.map((distance) => distance * (1 - this.scale / before)));
  }

  /** @type {(zoom: number) => number} */
  allowed(zoom) {
    return clamp(zoom, 1, MAX_SCALE / this.fitted);
  }

  /** @param {number[]} shift is in pixels of the page. */
  panBy(shift) {
    this.centre = this.centre.map((at, axis) => at - shift[axis] / this.scale);
    this.draw();
    this.onMove();
  }

  draw() {
    this.zoom = this.allowed(this.zoom);
    const { pane, scale, size } = this;
    this.centre = this.centre.map((at, axis) => {
      const margin = Math.min(pane[axis] / scale, size[axis]) / 2;
      return clamp(at, margin, size[axis] - margin);
    });
    const [x, y] = this.centre.map((at, axis) => Math.round(pane[axis] / 2 - at * scale));
    this.node.style.setProperty("--placement", `translate(${x}px, ${y}px) scale(${scale})`);
    this.node.classList.toggle("zoomed", this.zoom > 1);
    this.node.classList.toggle("magnified", scale * devicePixelRatio >= 2);
    this.showPosition();
  }

  /** @param {number[]} [point] */
  showPosition(point) {
    const pixel = point && this.fromMiddle(point).map((offset, axis) => Math.floor(this.centre[axis] + offset / this.scale));
    const isInside = pixel?.every((at, axis) => at >= 0 && at < this.size[axis]);
    byId("position").textContent = `${isInside ? `pixel ${pixel.join(", ")} at ` : ""}${Math.round(100 * this.scale)}%`;
  }

  /** One pointer pans, and two also zoom. @param {PointerEvent} event */
  drag(event) {
    const [now, before] = [[event.clientX, event.clientY], this.pointers.get(event.pointerId)];
    if (before) {
      this.pointers.set(event.pointerId, now);
      const other = [...this.pointers.values()].find((point) => point !== now);
      const apart = (point) => Math.max(1, Math.hypot(point[0] - other[0], point[1] - other[1]));
      if (other) this.zoomBy(apart(now) / apart(before), other);
      else this.panBy(now.map((at, axis) => at - before[axis]));
    }
    this.showPosition(now);
  }

  /** Over a picture that is not zoomed, the wheel scrolls the page unless Ctrl or Command is held. @param {WheelEvent} event */
  scroll(event) {
    if (this.zoom === 1 && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const distance = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : 30 * event.deltaY;
    this.zoomBy(ZOOM_STEP ** (-distance / 200), [event.clientX, event.clientY]);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const direction = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    const factor = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || (!direction && factor === undefined)) return;
    event.preventDefault();
    if (direction) this.panBy(direction.map((sign) => sign * PAN_STEP));
    else this.zoomBy(factor);
  }
}
