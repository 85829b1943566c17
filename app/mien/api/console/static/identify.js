import { confirmAction } from "./dialogs.js";
import {
  h,
  renderButton,
  renderEmptyState,
  renderField,
  renderHeading,
  renderId,
  renderViewLink,
  setChildren,
  showNotice,
  showToast,
} from "./dom.js";
import { createIdInput, renderCrop, renderDistanceGauge } from "./faces.js";
import { createImageInput, drawBoxes, renderFaceThumbnail } from "./image-input.js";
import { enrollWithConfirmation, renderEnrollment } from "./mismatch.js";
import { openPersonDialog } from "./person.js";
import { REASON_MESSAGES } from "./reasons.js";

export function renderIdentifyView(api, collection) {
  const results = h("section.stack", { "aria-label": "Results", "aria-live": "polite" });
  const onFiles = ([file]) => identifyFile(file);
  const imageInput = createImageInput({ signal: api.signal, onFiles, onClear: clearResults });
  let latestRequest = null;
  let hasEnrolled = false;

  async function identifyFile(file) {
    const request = (latestRequest = {});
    setChildren(results, h("p.loading", null, "Searching…"));
    try {
      const [image, identification] = await Promise.all([imageInput.showPreview(file), api.identifyFaces(file)]);
      if (request !== latestRequest) return;
      const formatPrefix = (index) => (identification.faces.length > 1 ? `${index + 1} · ` : "");
      const buildOverlay = ({ box, match }, index) => ({
        box,
        label: formatPrefix(index) + (match ?? "Unknown"),
        kind: match ? "matched" : "unmatched",
      });
      const renderCard = (face, index) =>
        renderFaceCard(face, { file, image, prefix: formatPrefix(index) });
      drawBoxes(image, identification.faces.map(buildOverlay));
      const hint = "Try a photo in which a face is well lit and looks at the camera.";
      const { faces, face_count: faceCount } = identification;
      setChildren(
        results,
        faceCount > faces.length &&
          h("p", null, `This photo shows at least ${faceCount} faces. The largest ${faces.length} were searched.`),
        faces.length ? faces.map(renderCard) : renderEmptyState("No face found", hint),
      );
      // On a phone the results are below the image.
      if (results.offsetLeft === imageInput.element.offsetLeft) imageInput.element.scrollIntoView();
    } catch (error) {
      if (request !== latestRequest) return;
      setChildren(
        results,
        h("div.error-banner", null, error.message),
        error.code === "unavailable" && renderButton("Try again", () => identifyFile(file)),
      ).scrollIntoView({ block: "nearest" });
    }
  }

  function renderFaceCard(face, { file, image, prefix }) {
    const defaultReason =
      face.candidates.length || !api.hasRole("enrol")
        ? "Nobody enrolled is within the threshold."
        : "Nobody is enrolled yet.";
    const decision = h(
      "div",
      null,
      h(face.match ? "span.tag.success" : "span.tag.warning", null, prefix, face.match ? "Match" : "No match"),
      h("h2", null, face.match ? renderId(face.match) : "Unknown"),
      !face.match && h("p", null, REASON_MESSAGES[face.reason] ?? defaultReason),
    );
    const renderCandidate = ({ person, face_id, distance }) => {
      const openCandidate = () => openPersonDialog(api, person, () => identifyFile(file));
      const personLabel = api.hasRole("enrol")
        ? renderButton(renderId(person), openCandidate, "link")
        : renderId(person);
      return h(
        "li",
        null,
        renderCrop(api, face_id),
        h("div", null, personLabel, renderDistanceGauge(distance, face.threshold)),
      );
    };
    const candidatesHeader = h(
      "div.candidates-header",
      null,
      h("span", null, "Nearest people"),
      h("span", null, `Threshold ${face.threshold.toFixed(3)}`),
    );
    const canEnroll = api.hasRole("enrol") && [null, "already_named"].includes(face.reason);
    return h(
      "article.card.stack",
      null,
      h("div.decision", null, renderFaceThumbnail(image, face.box), decision),
      face.candidates.length &&
        h("div", null, candidatesHeader, h("ol.candidates", null, face.candidates.map(renderCandidate))),
      canEnroll &&
        h(
          "div",
          null,
          renderButton(face.match ? "Add to their faces" : "Enroll this face", () =>
            confirmEnrollment(file, image, face),
          ),
        ),
    );
  }

  async function confirmEnrollment(file, image, face) {
    const personInput = createIdInput(api, face.match ?? "");
    const body = [renderFaceThumbnail(image, face.box), renderField("Person's id", personInput.element)];
    const onConfirm = async () => {
      const enrollment = await enrollWithConfirmation(api, personInput.getValue(), file, face.box, () => image);
      if (enrollment?.also_matches) showNotice(renderEnrollment(enrollment));
      else if (enrollment) showToast("Enrolled ", renderId(enrollment.person), ".");
      hasEnrolled ||= Boolean(enrollment);
      return Boolean(enrollment);
    };
    if (await confirmAction({ title: "Enroll this face", body, confirmLabel: "Enroll", onConfirm })) identifyFile(file);
  }

  function clearResults() {
    latestRequest = null;
    const enrollLink = api.hasRole("enrol") && renderViewLink("Enroll someone", "enroll");
    const description = "Each face is compared with everyone in this collection. The photo is not stored.";
    setChildren(
      results,
      collection.faces || hasEnrolled
        ? renderEmptyState("Results appear here", description)
        : renderEmptyState("Nobody is enrolled yet", "Until someone is, every face is unknown.", enrollLink),
    );
  }

  clearResults();
  return [
    renderHeading("Identify", "Find out who is in a photo."),
    h("div.columns", null, imageInput.element, results),
  ];
}
