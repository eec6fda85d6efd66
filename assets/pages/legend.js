
// The layers that a page can show, their legends, and the picture of the error.

const GREYS = [[0, 0, 0], [255, 255, 255]];
/** The errors that the brightest colour can stand for. */
const ERROR_SCALES = ["0.05", "0.1", "0.25", "0.5", "1"];
const DEFAULT_ERROR_SCALE = "0.25";

const NEAR_TO_FAR = { colours: [...data.colours.depth].reverse(), ends: () => ["near", "far"] };
/** @type {Record<string, {name: string, meaning?: string, colours?: number[][], ends?: (view: object) => string[]}>} */
const LAYERS = {
  rgb: { name: "render" },
  error: { name: "error", meaning: "the absolute difference from the photograph, averaged over the channels" },
  ssim_map: { name: "SSIM", meaning: "the similarity in each channel", colours: GREYS, ends: () => ["0", "1"] },
  depth: {
    ...NEAR_TO_FAR,
    name: "depth",
    meaning: "z in the dataset's units, on a logarithmic scale",
    ends: (view) => view.depth_range?.map((depth) => depth.toPrecision(3)) ?? NEAR_TO_FAR.ends(),
  },
  normals: { name: "normals", meaning: "red, green and blue are the world's x, y and z, each from -1 to 1" },
  density_normals: {
    name: "density normals",
    meaning: "the direction in which density falls; red, green and blue are the world's x, y and z",
  },
  opacity: { name: "opacity", colours: GREYS, ends: () => ["0", "1"] },
  distance: { ...NEAR_TO_FAR, name: "distance" },
  median_depth: { ...NEAR_TO_FAR, name: "median depth" },
  depth_mod: { name: "depth bands", meaning: "the colours repeat each time that the depth grows by a tenth" },
  depth_normals: { name: "depth normals", meaning: "the normals of the depth map, taken as a height field" },
};

/** @type {(colours: number[][]) => string} */
const gradient = (colours) => `linear-gradient(to right, ${colours.map((colour) => `rgb(${colour})`)})`;

/** @type {(layer: string, view: {depth_range?: number[]}, showsError: boolean) => void} */
function showLegend(layer, view, showsError) {
  const { meaning, colours, ends } = LAYERS[layer];
  byId("meaning").textContent = meaning ?? "";
  byId("error-legend").hidden = !showsError;
  byId("scale").hidden = !colours;
  if (!colours) return;
  byId("ramp").style.background = gradient(colours);
  [byId("low").textContent, byId("high").textContent] = ends(view);
}

/**
 * Subtracts the pictures at their own size, because smoothing them first would hide the error.
 * @type {(render: CanvasImageSource, photograph: CanvasImageSource, size: number[]) => void}
 */
function drawError(render, photograph, [width, height]) {
  const context = Object.assign(byId("error"), { width, height }).getContext("2d");
  context.drawImage(render, 0, 0);
  context.globalCompositeOperation = "difference";
  context.drawImage(photograph, 0, 0);
}

/** @param {string} [scale] is ignored unless it is one of `ERROR_SCALES`. */
function setErrorScale(scale) {
  byId("error-scale").value = ERROR_SCALES.includes(scale) ? scale : DEFAULT_ERROR_SCALE;
  const gain = 1 / (3 * byId("error-scale").value);
  byId("error-gain").setAttribute("values", `${gain} ${gain} ${gain} 0 0 `.repeat(3) + "0 0 0 1 0");
}

/**
 * A page that is opened from a folder may not read its pictures' pixels, so the browser's filters colour the error.
 * @param {() => void} onChange is called when the user has chosen another scale.
 */
function prepareErrorLegend(onChange) {
  byId("error-scale").append(...ERROR_SCALES.map((scale) => element("option", {}, scale)));
  byId("error-scale").onchange = (event) => {
    setErrorScale(event.target.value);
    onChange();
  };
  byId("error-ramp").style.background = gradient(data.colours.error);
  [...byId("error-curves").children].forEach((curve, channel) => {
    curve.setAttribute("tableValues", data.colours.error.map((colour) => colour[channel] / 255).join(" "));
  });
}
