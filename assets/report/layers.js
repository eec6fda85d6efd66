
// The layers that the viewer can show, and their legends. Only the chosen view's pictures are loaded.

const GREYS = [[0, 0, 0], [255, 255, 255]];
/** The errors that the brightest colour can stand for. */
const ERROR_SCALES = [0.05, 0.1, 0.25, 0.5, 1];
const DEFAULT_ERROR_SCALE = 0.25;
/** The SSIM map lacks up to this many pixels on each side, where the window does not fit. */
const MAX_SSIM_BORDER = 5;

const NEAR_TO_FAR = { colours: [...data.colours.depth].reverse(), ends: () => ["near", "far"] };
/** @type {Record<string, {name: string, meaning?: string, colours?: number[][], ends?: (view: object) => string[]}>} */
const LAYERS = {
  rgb: { name: "render" },
  error: {
    name: "error",
    meaning: "the absolute difference from the photograph, averaged over the channels",
    colours: data.colours.error,
    ends: () => ["0", ""],
  },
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

const hasPhotographs = "truth" in pictures;
for (const output of Object.keys(pictures)) LAYERS[output] ??= { name: output.replaceAll("_", " ") };
const layers = Object.keys(LAYERS).filter((layer) =>
  layer === "error" ? hasPhotographs && "rgb" in pictures : layer !== "truth" && layer in pictures,
);

/** @type {(output: string, view: object) => string} */
function source(output, view) {
  const parts = { "#": String(view.index).padStart(3, "0"), "*": encodeURIComponent(view.name) };
  return pictures[output].replace(/[#*]/g, (marker) => parts[marker]);
}

/** @type {(layer: string, view: object) => void} */
function showLayer(layer, view) {
  const { name, meaning, colours, ends } = LAYERS[layer];
  const [image, isError] = [byId("layer"), layer === "error"];
  image.hidden = layer === "ssim_map" && view.ssim === null;
  image.onload = () => {
    const borders = [view.height - image.naturalHeight, view.width - image.naturalWidth].map((lack) => lack / 2);
    const isMap = layer === "ssim_map" && borders.every((border) => border <= MAX_SSIM_BORDER);
    image.style.padding = isMap ? borders.map((border) => `${border}px`).join(" ") : "0";
  };
  if (!image.hidden) Object.assign(image, { alt: name, src: source(isError ? "rgb" : layer, view) });
  if (hasPhotographs) byId("truth").src = byId("subtracted").src = source("truth", view);
  byId("subtracted").hidden = byId("error-scale").hidden = !isError;
  byId("viewer").classList.toggle("error", isError);
  byId("layer-name").textContent = image.hidden ? `no ${name}` : name;

  byId("meaning").textContent = meaning ?? "";
  byId("scale").hidden = !colours;
  if (!colours) return;
  byId("ramp").style.background = `linear-gradient(to right, ${colours.map((colour) => `rgb(${colour})`)})`;
  [byId("low").textContent, byId("high").textContent] = ends(view);
}

/** A page that is opened from a folder may not read its pictures' pixels, so the browser's filters colour the error. */
function prepareErrorFilter() {
  const select = byId("error-scale");
  select.append(...ERROR_SCALES.map((scale) => element("option", { selected: scale === DEFAULT_ERROR_SCALE }, `${scale}`)));
  select.onchange = () => {
    const gain = 1 / (3 * select.value);
    byId("error-gain").setAttribute("values", `${gain} ${gain} ${gain} 0 0 `.repeat(3) + "0 0 0 1 0");
  };
  select.onchange();
  [...byId("error-colours").children].forEach((curve, channel) => {
    curve.setAttribute("tableValues", data.colours.error.map((colour) => colour[channel] / 255).join(" "));
  });
}
