// Image input by file picker, drag and drop, paste or camera, and its preview with bounding boxes.

import { createErrorBanner, h, renderButton, setChildren } from "./dom.js";
import { applyWebpOrientation } from "./webp.js";

const CAMERA_WIDTH = 1280;
const CAMERA_JPEG_QUALITY = 0.92;
const THUMBNAIL_WIDTH = 144;
const MAX_NAMED_BOX_COUNT = 3; // More boxes are only numbered, since their labels would cover other faces.
const CAMERA_ERROR_MESSAGES = {
  NotAllowedError: "The camera is blocked. Allow it in the browser's settings for this site.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera is in use by another program.",
};

let facingMode = "user"; // The camera that was chosen last.

/** `onClear` is called when the camera replaces the preview. */
export function createImageInput(options) {
  const { multiple = false, label = "Photo", acceptsPaste = () => true, signal, onFiles, onClear } = options;
  const { element: errorBanner, wrapHandler, clearError, showError } = createErrorBanner();
  const preview = h("div.preview");
  const controls = h("div.controls");
  const element = h("section.card.image-input", { "aria-label": label }, preview, errorBanner, controls);
  const input = h("input", { type: "file", accept: "image/*,.heic,.heif,.pgm,.ppm", multiple, hidden: true });
  const chooseButton = renderButton(multiple ? "Choose photos" : "Choose a photo", () => input.click());
  const cameraButton = renderButton("Use the camera", wrapHandler(startCamera));
  let stream = null;

  function acceptFiles(files) {
    if (!files.length) return;
    clearError();
    onFiles([...files].slice(0, multiple ? undefined : 1));
    input.value = ""; // So that the same file can be chosen again.
  }

  function setPreviewContent(content) {
    stopCamera();
    setChildren(preview, content);
    if (controls.contains(input)) return;
    const hadFocus = controls.contains(document.activeElement);
    setChildren(controls, input, chooseButton, cameraButton);
    if (hadFocus) cameraButton.focus();
  }

  function showDropZone() {
    const title = multiple ? "Drop photos here" : "Drop a photo here";
    setPreviewContent(h("div.drop-zone", { onclick: () => input.click() }, h("strong", null, title), "or paste one"));
  }

  function stopCamera() {
    stream?.getTracks().forEach((track) => track.stop());
    stream = null;
  }

  async function startCamera() {
    showDropZone();
    onClear?.();
    const dropZone = preview.firstChild;
    stream = await openCamera(facingMode);
    if (signal.aborted || !preview.contains(dropZone)) return stopCamera(); // A file was chosen meanwhile.
    stream.getVideoTracks()[0].onended = () => {
      showDropZone();
      showError(new Error("The camera has stopped. Check that it is connected."));
    };
    const video = h(facingMode === "user" ? "video.mirrored" : "video", {
      srcObject: stream,
      muted: true,
      playsInline: true,
    });
    const captureButton = renderButton(
      "Take photo",
      wrapHandler(async () => acceptFiles([await captureFrame(video)])),
      "primary",
    );
    const switchButton = renderButton(
      "Switch camera",
      wrapHandler(() => {
        facingMode = facingMode === "user" ? "environment" : "user";
        return startCamera();
      }),
    );
    const cameras = (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput");
    setChildren(preview, video);
    await video.play();
    setChildren(controls, captureButton, cameras.length > 1 && switchButton, renderButton("Cancel", showDropZone));
    captureButton.focus();
  }

  /** Resolves to the preview's `img` element, or to null if the browser cannot decode the format. */
  async function showPreview(file) {
    const container = h("div.image-container");
    setPreviewContent(container);
    const image = await decodeImage(file);
    if (image) setChildren(container, image).style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
    else
      container.replaceWith(h("div.drop-zone", null, h("strong", null, file.name), "This browser cannot preview it."));
    return image;
  }

  input.onchange = () => acceptFiles(input.files);
  element.ondragover = () => element.classList.add("drag-over");
  element.ondragleave = () => element.classList.remove("drag-over");
  element.ondrop = (event) => {
    element.classList.remove("drag-over");
    acceptFiles(event.dataTransfer.files);
  };
  const handlePaste = (event) =>
    !document.querySelector("dialog") && acceptsPaste(event) && acceptFiles(event.clipboardData.files);
  addEventListener("paste", handlePaste, { signal });
  signal.addEventListener("abort", stopCamera);
  showDropZone();
  return { element, showPreview, showDropZone };
}

/** Resolves to an upright `img` element, or to null if the browser cannot decode the file. */
export async function decodeImage(file) {
  const image = h("img", { alt: "The chosen photo" });
  try {
    image.src = URL.createObjectURL(await applyWebpOrientation(file));
    // `decode` rejects when many large images are decoded at once.
    await new Promise((resolve, reject) => Object.assign(image, { onload: resolve, onerror: reject }));
    return image;
  } catch {
    return null;
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

export function openCamera(facingMode) {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the camera only over HTTPS, or on localhost.");
  return navigator.mediaDevices.getUserMedia({ video: { facingMode, width: CAMERA_WIDTH } }).catch((error) => {
    throw new Error(CAMERA_ERROR_MESSAGES[error.name] ?? `The camera did not start: ${error.message}`);
  });
}

/** Replace the bounding boxes over a preview. */
export function drawBoxes(image, overlays) {
  if (!image) return;
  const isGroup = overlays.length > MAX_NAMED_BOX_COUNT;
  const labeled = isGroup ? overlays.map((overlay, index) => ({ ...overlay, label: `${index + 1}` })) : overlays;
  image.parentElement.classList.toggle("group", isGroup);
  setChildren(image.parentElement, image, renderBoxes(image.naturalWidth, image.naturalHeight, labeled));
}

/** Each overlay is {box, label, kind, onclick}, with its box in the pixels of an image of this size. */
export function renderBoxes(imageWidth, imageHeight, overlays) {
  const scaleX = (pixels) => `${(100 * pixels) / imageWidth}%`;
  const scaleY = (pixels) => `${(100 * pixels) / imageHeight}%`;
  return overlays.map(({ box, label, kind, onclick }) => {
    const style = { left: scaleX(box.x), top: scaleY(box.y), width: scaleX(box.width), height: scaleY(box.height) };
    return h(`div.box.${kind}`, { style, onclick }, h("bdi", null, label));
  });
}

/** Copy one bounding box of a preview to a canvas, or all of it if `box` is not given. */
export function renderFaceThumbnail(image, box) {
  if (!image) return null;
  const { x, y, width, height } = box ?? { x: 0, y: 0, width: image.naturalWidth, height: image.naturalHeight };
  const canvas = h("canvas.crop", { width: THUMBNAIL_WIDTH, height: Math.round((THUMBNAIL_WIDTH * height) / width) });
  canvas.getContext("2d").drawImage(image, x, y, width, height, 0, 0, canvas.width, canvas.height);
  return canvas;
}

export async function captureFrame(video, quality = CAMERA_JPEG_QUALITY) {
  const canvas = h("canvas", { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", quality));
  return new File([blob], "Camera photo", { type: blob.type });
}
