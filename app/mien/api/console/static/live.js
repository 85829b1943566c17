// The Live view: the tracks in this device's camera, or in a stream.

import { createErrorBanner, h, renderButton, renderHeading, renderId, setChildren } from "./dom.js";
import { captureFrame, openCamera, renderBoxes } from "./image-input.js";

const MIN_FRAME_INTERVAL_MS = 66;
const JPEG_QUALITY = 0.85;
const MAX_VISIT_COUNT = 12;

export async function renderLiveView(api) {
  const streams = api.hasRole("admin") ? await api.listStreams() : [];
  const errorBanner = createErrorBanner();
  const sourceSelect = h(
    "select",
    { "aria-label": "Source", onchange: () => controller && startSession() },
    h("option", { value: "" }, "This device's camera"),
    streams.map(({ name }) => h("option", { value: name }, `Stream: ${name}`)),
  );
  const toggleButton = renderButton("Start", () => (controller ? stopSession() : startSession()), "primary");
  const preview = h("div.preview");
  const visitList = h("ul.candidates", { "aria-live": "polite" });
  const visitItems = new Map(); // By track id.
  let controller = null;

  function stopSession() {
    controller?.abort();
    controller = null;
    toggleButton.textContent = "Start";
    setChildren(preview, h("div.drop-zone", null, h("strong", null, "Not watching"), "Choose a source and start."));
  }

  async function startSession() {
    stopSession();
    errorBanner.clearError();
    visitItems.clear();
    setChildren(visitList);
    controller = new AbortController();
    const signal = AbortSignal.any([controller.signal, api.signal]);
    toggleButton.textContent = "Stop";
    setChildren(preview, h("div.drop-zone", null, "Connecting…"));
    try {
      await (sourceSelect.value ? watchStream(sourceSelect.value, signal) : watchCamera(signal));
    } catch (error) {
      if (signal.aborted) return;
      stopSession();
      errorBanner.showError(error);
    }
  }

  async function watchCamera(signal) {
    const stream = await openCamera("user");
    const stopCamera = () => stream.getTracks().forEach((track) => track.stop());
    if (signal.aborted) return stopCamera();
    signal.addEventListener("abort", stopCamera);
    const video = h("video", { srcObject: stream, muted: true, playsInline: true });
    await video.play();
    const socket = await api.openLiveSocket(signal);
    const showFrame = createFrameView(video);
    while (!signal.aborted) {
      const interval = new Promise((resolve) => setTimeout(resolve, MIN_FRAME_INTERVAL_MS));
      socket.send(await captureFrame(video, JPEG_QUALITY));
      showFrame(await socket.receive());
      await interval;
    }
  }

  async function watchStream(name, signal) {
    const socket = await api.openStreamSocket(name, signal);
    const canvas = h("canvas", { role: "img", "aria-label": `The stream ${name}` });
    const showFrame = createFrameView(canvas);
    while (!signal.aborted) {
      const frame = await socket.receive();
      const bitmap = await createImageBitmap(await socket.receive());
      socket.send("next");
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
      bitmap.close();
      if (!signal.aborted) showFrame(frame);
    }
  }

  /** Return a function that shows a frame's tracks over `media`, and lists their decisions. */
  function createFrameView(media) {
    const overlay = h("div");
    const container = h("div.image-container", null, media, overlay);
    return ({ width, height, tracks, ended_tracks: endedTracks }) => {
      if (!container.isConnected) setChildren(preview, container);
      container.style.setProperty("--aspect", width / height);
      setChildren(overlay, renderBoxes(width, height, tracks.map(buildOverlay)));
      [...endedTracks, ...tracks].filter(({ state }) => state !== "pending").forEach(listVisit);
    };
  }

  function listVisit({ track_id: trackId, match, reason }) {
    if (!visitItems.has(trackId)) {
      visitItems.set(trackId, { element: h("li"), time: new Date().toLocaleTimeString() });
      visitList.prepend(visitItems.get(trackId).element);
    }
    const item = visitItems.get(trackId);
    if (item.match !== match) {
      item.match = match;
      const unknown = h("span.warning", null, reason ? `Unknown: ${reason.replaceAll("_", " ")}` : "Unknown");
      setChildren(item.element, h("div", null, match ? renderId(match) : unknown), h("small", null, item.time));
    }
    if (visitItems.size > 10 * MAX_VISIT_COUNT) visitItems.delete(visitItems.keys().next().value);
    visitList.children[MAX_VISIT_COUNT]?.remove();
  }

  stopSession();
  const controls = h("div.controls", null, streams.length > 0 && sourceSelect, toggleButton);
  return [
    renderHeading("Live", "Each person is decided once, from many frames."),
    h(
      "div.columns",
      null,
      h("section.card.image-input", { "aria-label": "Video" }, preview, errorBanner.element, controls),
      h("section.card.stack", { "aria-label": "Visits" }, h("h2", null, "Visits"), visitList),
    ),
  ];
}

function buildOverlay({ box, match, state }) {
  if (state === "pending") return { box, label: "…", kind: "pending" };
  return { box, label: match ?? "Unknown", kind: match ? "matched" : "unmatched" };
}
