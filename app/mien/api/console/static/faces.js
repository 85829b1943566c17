// Components shared by the views: face crops, the distance gauge and the person id input.

import { h, setChildren } from "./dom.js";

// Over HTTP/2, one page of crops would otherwise exceed the service's concurrency limit.
const MAX_CONCURRENT_REQUESTS = 6;
const MAX_SUGGESTIONS = 8;
const DEBOUNCE_DELAY_MS = 180;
const THRESHOLD_POSITION = 2 / 3; // As a fraction of the gauge's width. Must match `.track` in style.css.
const requestQueue = [];
let activeRequestCount = 0;
let datalistCount = 0;

export function renderCrop(api, faceId) {
  return faceId === null || !api.hasRole("enrol") ? h("span.crop") : renderStoredImage(() => api.getCrop(faceId));
}

/** An `img` cannot send the Authorization header, so the image is fetched. */
export function renderStoredImage(fetchBlob) {
  const container = h("span.crop");
  requestQueue.push(async () => {
    if (!container.isConnected) return; // The page was replaced while the request was queued.
    const image = h("img", { src: URL.createObjectURL(await fetchBlob()), alt: "" });
    await image.decode().finally(() => URL.revokeObjectURL(image.src));
    setChildren(container, image);
  });
  setTimeout(processQueue);
  return container;
}

async function processQueue() {
  if (activeRequestCount === MAX_CONCURRENT_REQUESTS) return;
  activeRequestCount += 1;
  while (requestQueue.length)
    await requestQueue
      .shift()()
      .catch(() => {}); // The placeholder remains.
  activeRequestCount -= 1;
}

/** Plot `distance` on a linear scale that has `threshold` at a fixed position. */
export function renderDistanceGauge(distance, threshold) {
  const position = Math.min(1, (distance / threshold) * THRESHOLD_POSITION || 0);
  const comparison = distance <= threshold ? "within" : "beyond";
  const label = `Distance ${distance.toFixed(3)}, ${comparison} the threshold of ${threshold.toFixed(3)}`;
  return h(
    `div.gauge.${comparison}`,
    { role: "img", title: label, "aria-label": label },
    h("span.track", null, h("span.marker", { style: { left: `${100 * position}%` } })),
    h("span.number", null, distance.toFixed(3)),
  );
}

/** A person id input that autocompletes enrolled ids. The caller inserts `element`. */
export function createIdInput(api, value = "") {
  const datalist = h("datalist", { id: `ids-${(datalistCount += 1)}` });
  const input = h("input", { value, required: true, autocomplete: "off", autocapitalize: "none", spellcheck: false });
  input.setAttribute("list", datalist.id);
  input.oninput = debounceHandler(async () => {
    const { items } = await api.listPeople(input.value.trim(), MAX_SUGGESTIONS).catch(() => ({ items: [] }));
    setChildren(
      datalist,
      items.map(({ person }) => h("option", { value: person })),
    );
  });
  return { input, element: [input, datalist], getValue: () => input.value.trim().normalize() };
}

export function debounceHandler(handler) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(handler, DEBOUNCE_DELAY_MS);
  };
}
