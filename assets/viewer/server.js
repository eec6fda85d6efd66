
// Asks the server for pictures. It works only while a request is open, so a tab that is closed costs nothing.

/** The picture is refined once the camera has rested for this many milliseconds. */
const REST = 120;
/** The server is asked for its status this often, in milliseconds: until it is ready, and afterwards. */
const [POLL_AT_START, POLL] = [100, 1000];
const STOPPED = "The server does not answer, so the picture does not follow the camera. If it was started again, open its new address.";

/** The server keeps one unfinished picture for each tab. */
const tab = Math.floor(Math.random() * 2 ** 32);
/** What is wrong, by the part of the page that found it. @type {Record<string, string>} */
const troubles = {};

/** @type {(source: string, text: string) => void} */
function tellTrouble(source, text) {
  troubles[source] = text;
  byId("trouble").textContent = [...new Set(Object.values(troubles))].filter(Boolean).join(" ");
}

/** Throws the server's message if it refuses. @type {(route: string, body?: object, signal?: AbortSignal) => Promise<Response>} */
async function ask(route, body, signal) {
  const asPost = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(route, { ...asPost, signal }).catch((error) => Promise.reject(signal?.aborted ? error : new Error(STOPPED)));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @type {(canvas: HTMLCanvasElement, blob: Blob) => Promise<void>} */
async function paint(canvas, blob) {
  const bitmap = await createImageBitmap(blob, { colorSpaceConversion: "none" });
  Object.assign(canvas, { width: bitmap.width, height: bitmap.height }).getContext("2d").drawImage(bitmap, 0, 0);
  bitmap.close();
}

class Pictures {
  /** What is wanted, and what the picture on the page is of, both as JSON. */
  wanted = "";
  shown = "";
  /** What the server has said about the picture on the page. */
  facts = {};
  changedAt = 0;
  isBusy = false;
  /** It ends the request that refines the picture. @type {AbortController | undefined} */
  refining;

  /** @param {(request: object, facts: object, isNew: boolean) => void} onAnswer */
  constructor(onAnswer) {
    this.onAnswer = onAnswer;
    document.addEventListener("visibilitychange", () => this.keepUp());
  }

  /** @param {{shot: object, layer: string, revision: number}} request */
  want(request) {
    if (JSON.stringify(request) === this.wanted) return;
    [this.wanted, this.changedAt] = [JSON.stringify(request), performance.now()];
    this.refining?.abort();
    this.wake?.();
    this.keepUp();
  }

  /** A first picture is short, and is waited for. So a camera that keeps moving still gets pictures. */
  async keepUp() {
    if (this.isBusy) return;
    this.isBusy = true;
    while (this.wanted && !document.hidden && !(this.shown === this.wanted && this.facts.is_final)) {
      const [wanted, toRest] = [this.wanted, this.changedAt + REST - performance.now()];
      if (this.shown === wanted && toRest > 0) {
        await new Promise((resolve) => setTimeout((this.wake = resolve), toRest));
        continue;
      }
      this.refining = this.shown === wanted ? new AbortController() : undefined;
      try {
        await this.fetchNext(wanted, this.refining);
        tellTrouble("picture", "");
      } catch (error) {
        if (this.refining?.signal.aborted) continue;
        tellTrouble("picture", error.message);
        if (wanted === this.wanted) break;
      }
    }
    this.isBusy = false;
  }

  /** @type {(wanted: string, refining?: AbortController) => Promise<void>} */
  async fetchNext(wanted, refining) {
    const request = JSON.parse(wanted);
    const { shot, layer } = request;
    const response = await ask("picture", { tab, shot, layer, shown: refining && this.facts.id }, refining?.signal);
    const [facts, blob] = [JSON.parse(response.headers.get("x-raybatch")), await response.blob()];
    if (blob.size > 0) await paint(byId("picture"), blob);
    this.facts = blob.size > 0 ? facts : { ...this.facts, progress: facts.progress };
    this.shown = wanted;
    this.onAnswer(request, this.facts, blob.size > 0);
  }
}

/**
 * Tells `onScene` of each model that the server loads, and `onReturn` when a server that was lost answers again.
 * @type {(onScene: (scene: object) => void, onReturn: () => void) => Promise<never>}
 */
async function followServer(onScene, onReturn) {
  for (let wasLost = false; ; ) {
    try {
      const { revision, activity, warning } = await (await ask("status")).json();
      if (revision !== (state.scene?.revision ?? 0)) onScene(await (await ask("scene")).json());
      if (!state.scene) byId("quality").textContent = activity;
      tellTrouble("status", warning);
      if (wasLost) onReturn();
      wasLost = false;
    } catch (error) {
      tellTrouble("status", error.message);
      wasLost = true;
    }
    await new Promise((resolve) => setTimeout(resolve, state.scene || wasLost ? POLL : POLL_AT_START));
  }
}
