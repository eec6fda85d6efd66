
// The camera, in the dataset's world. It stays level, and turns about a pivot that need not be in the middle of the picture.

/** @typedef {number[]} Vector */
/** @typedef {{position: Vector, direction: Vector, up: Vector, fov: number}} Viewpoint The field of view is vertical, in degrees. */

/** @type {(a: Vector, b: Vector, times?: number) => Vector} */
const plus = (a, b, times = 1) => a.map((value, axis) => value + times * b[axis]);
/** @type {(a: Vector, b: Vector) => number} */
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
/** @type {(a: Vector, b: Vector) => Vector} */
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
/** @type {(vector: Vector) => Vector} */
const unit = (vector) => vector.map((value) => value / Math.hypot(...vector));
/** @type {(fov: number) => number} */
const tanOfHalf = (fov) => Math.tan((fov * Math.PI) / 360);

/** Rodrigues' rotation about a unit axis. @type {(vector: Vector, axis: Vector, angle: number) => Vector} */
function rotated(vector, axis, angle) {
  const along = plus([0, 0, 0], axis, dot(axis, vector));
  return plus(plus(along, plus(vector, along, -1), Math.cos(angle)), cross(axis, vector), Math.sin(angle));
}

/** The unit vectors to the right, upwards and forwards. @type {(viewpoint: Viewpoint) => Vector[]} */
function axesOf({ direction, up }) {
  const [forward, right] = [unit(direction), unit(cross(direction, up))];
  return [right, cross(right, forward), forward];
}

/** The camera keeps this many radians from straight up and down, where "level" has no meaning. */
const POLE_GAP = 0.01;

class Camera {
  /** @param {Viewpoint} viewpoint @param {Vector} pivot */
  constructor({ position, direction, up, fov }, pivot) {
    Object.assign(this, { position, direction, up, fov, pivot });
    const side = cross(unit(direction), unit(up));
    if (Math.hypot(...side) < POLE_GAP / 2) {
      this.direction = rotated(direction, unit(cross(up, Math.abs(unit(up)[0]) < 0.9 ? [1, 0, 0] : [0, 1, 0])), POLE_GAP);
    }
  }

  /** The numbers are rounded as in the address, so that a link gives the same pixels. @returns {Viewpoint} */
  get viewpoint() {
    const round = (value) => +value.toPrecision(8);
    const [position, direction, up] = [this.position, this.direction, this.up].map((vector) => vector.map(round));
    return { position, direction, up, fov: round(this.fov) };
  }

  /** @returns {number} */
  get distance() {
    return Math.hypot(...plus(this.pivot, this.position, -1));
  }

  /** Turns to the right and downwards, in radians. @type {(right: number, down: number, centre: Vector) => void} */
  turnAbout(right, down, centre) {
    const [[side, , forward], up] = [axesOf(this), unit(this.up)];
    const fromUp = Math.acos(clamp(dot(forward, up), -1, 1));
    const pitch = fromUp - clamp(fromUp + down, POLE_GAP, Math.PI - POLE_GAP);
    const turn = (vector) => rotated(rotated(vector, side, pitch), up, -right);
    [this.position, this.pivot] = [this.position, this.pivot].map((point) => plus(centre, turn(plus(point, centre, -1))));
    this.direction = turn(forward);
  }

  /** Moves the camera and its pivot along the camera's axes, in units of their distance. @param {Vector} steps */
  slide(steps) {
    const shift = axesOf(this).reduce((sum, axis, index) => plus(sum, axis, steps[index] * this.distance), [0, 0, 0]);
    [this.position, this.pivot] = [this.position, this.pivot].map((point) => plus(point, shift));
  }

  /** Moves towards the pivot until it is `distance` away. @param {number} distance */
  approach(distance) {
    this.position = plus(this.pivot, plus(this.position, this.pivot, -1), distance / this.distance);
  }
}

/**
 * Gives a function from a point of the world to its place from the middle of the picture, times its depth, and that depth.
 * @type {(viewpoint: Viewpoint, height: number) => (point: Vector) => Vector}
 */
function projection(viewpoint, height) {
  const [[right, up, forward], focal] = [axesOf(viewpoint), height / 2 / tanOfHalf(viewpoint.fov)];
  return (point) => {
    const offset = plus(point, viewpoint.position, -1);
    return [focal * dot(offset, right), -focal * dot(offset, up), dot(offset, forward)];
  };
}
