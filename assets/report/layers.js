
// Loads and shows the chosen layer of the chosen view. No other picture is loaded.

/** The SSIM map lacks up to this many pixels on each side, where the window does not fit. */
const MAX_SSIM_BORDER = 5;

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

/** The layer that is being loaded, if one is. @type {symbol | undefined} */
let loading;

/** Resolves to the picture's file if it cannot be shown. @type {(image: HTMLImageElement, file: string) => Promise<string | undefined>} */
function load(image, file) {
  image.src = file;
  return new Promise((resolve) => {
    image.onload = () => resolve(undefined);
    image.onerror = () => resolve(file);
    if (image.complete && image.naturalWidth > 0) resolve(undefined);
  });
}

/** @type {(layer: string, view: object) => Promise<void>} */
async function showLayer(layer, view) {
  const [image, truth, { name }, isError] = [byId("layer"), byId("truth"), LAYERS[layer], layer === "error"];
  const exists = layer !== "ssim_map" || view.ssim !== null;
  const request = (loading = Symbol());
  image.alt = name;
  image.hidden ||= isError || !exists;
  byId("error").hidden = true;
  byId("layer-name").textContent = exists ? name : `no ${name}`;
  Object.assign(byId("waiting"), { className: "tag late", textContent: "loading the pictures" });
  showLegend(layer, view, isError);

  const missing = await Promise.all([
    exists ? load(image, source(isError ? "rgb" : layer, view)) : undefined,
    hasPhotographs ? load(truth, source("truth", view)) : undefined,
  ]);
  if (request !== loading) return;
  loading = undefined;
  const files = missing.filter(Boolean).map(decodeURIComponent);
  Object.assign(byId("waiting"), { className: "tag", textContent: files.length ? `missing or damaged: ${files.join(", ")}` : "" });
  [image.hidden, truth.hidden] = [isError || !exists || Boolean(missing[0]), Boolean(missing[1])];
  if (isError && files.length === 0) {
    drawError(image, truth, [image.naturalWidth, image.naturalHeight]);
    byId("error").hidden = false;
  }
  const borders = [view.height - image.naturalHeight, view.width - image.naturalWidth].map((lack) => lack / 2);
  const isMap = layer === "ssim_map" && borders.every((border) => border <= MAX_SSIM_BORDER);
  image.style.padding = isMap ? borders.map((border) => `${border}px`).join(" ") : "0";
}
