import { h, renderButton, renderEmptyState, renderHeading, setChildren } from "./dom.js";
import { renderDistanceGauge } from "./faces.js";
import { createImageInput, drawBoxes, renderFaceThumbnail } from "./image-input.js";
import { REASON_MESSAGES } from "./reasons.js";

const FIELD_LABELS = { reference: "ID card or photo", image: "Selfie" };

export function renderCompareView(api, collection) {
  const results = h("section.stack", { "aria-label": "Result", "aria-live": "polite" });
  const isRequired = collection.require_liveness;
  const liveness = h("input", { type: "checkbox", checked: isRequired, disabled: isRequired, onchange: comparePhotos });
  const photos = {}; // For each field, its file and a promise of its preview.
  let latestRequest = null;

  function renderInput(field) {
    const input = createImageInput({
      signal: api.signal,
      label: FIELD_LABELS[field],
      // The first paste is the reference, and later ones are selfies. Both listeners see the same event.
      acceptsPaste: (event) => (event.field ??= photos.reference ? "image" : "reference") === field,
      onFiles: ([file]) => {
        photos[field] = { file, preview: input.showPreview(file) };
        comparePhotos();
      },
      onClear: () => {
        delete photos[field];
        clearResults();
      },
    });
    input.element.prepend(h("h2", null, FIELD_LABELS[field]));
    return input.element;
  }

  async function comparePhotos() {
    const { image, reference } = photos;
    if (!image || !reference) return;
    const request = (latestRequest = {});
    setChildren(results, h("p.loading", null, "Comparing…"));
    try {
      const [result, ...previews] = await Promise.all([
        api.comparePhotos(image.file, reference.file, liveness.checked),
        reference.preview,
        image.preview,
      ]);
      if (request !== latestRequest) return;
      const boxes = [result.reference_box, result.box];
      const overlay = result.match ? { label: "Match", kind: "matched" } : { label: "No match", kind: "unmatched" };
      previews.forEach((preview, index) => drawBoxes(preview, [{ box: boxes[index], ...overlay }]));
      const thumbnails = previews.map((preview, index) => renderFaceThumbnail(preview, boxes[index]));
      setChildren(results, renderComparison(result, thumbnails));
    } catch (error) {
      if (request !== latestRequest) return;
      const message = error.message.replace(/^(image|reference)(?=:)/, (field) => FIELD_LABELS[field]);
      const retryButton = error.code === "unavailable" && renderButton("Try again", comparePhotos);
      setChildren(results, h("div.error-banner", null, message), retryButton).scrollIntoView({ block: "nearest" });
    }
  }

  function clearResults() {
    latestRequest = null;
    setChildren(results, renderEmptyState("The result appears here", "Choose both photos. Neither is stored."));
    for (const { preview } of Object.values(photos)) preview.then((image) => drawBoxes(image, []));
  }

  clearResults();
  return [
    renderHeading(
      "Compare",
      "Check a selfie against an ID card.",
      h("label.check", null, liveness, "Refuse prints and screens"),
    ),
    h("div.stack", null, results, h("div.photo-pair", null, Object.keys(FIELD_LABELS).map(renderInput))),
  ];
}

function renderComparison({ match, reason, rejected_field, distance, threshold, engine, liveness }, thumbnails) {
  const explanation = reason && `${FIELD_LABELS[rejected_field]}: ${REASON_MESSAGES[reason] ?? reason}`;
  const livenessText = liveness?.score == null ? "" : ` Liveness score ${liveness.score.toFixed(2)}.`;
  const decision = h(
    "div",
    null,
    h(match ? "span.tag.success" : "span.tag.warning", null, match ? "Match" : "No match"),
    h("h2", null, match ? "Same person" : reason ? "Not accepted" : "Different people"),
    explanation ? h("p", null, explanation) : renderDistanceGauge(distance, threshold),
    h("small", null, `Engine ${engine}, threshold ${threshold.toFixed(3)}.${livenessText}`),
  );
  return h("article.card", null, h("div.decision", null, thumbnails, decision));
}
