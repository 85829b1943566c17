import {
  createErrorBanner,
  h,
  renderButton,
  renderField,
  renderHeading,
  renderId,
  revealMessage,
  setChildren,
} from "./dom.js";
import { createIdInput, renderCrop } from "./faces.js";
import { formatCount } from "./format.js";
import { createImageInput, decodeImage, drawBoxes, renderFaceThumbnail } from "./image-input.js";
import { enrollWithConfirmation, renderEnrollment } from "./mismatch.js";

// These errors do not depend on the file, so its upload stays pending.
const RETRIABLE_CODES = ["invalid_request", "unavailable", "face_mismatch"];

/**
 * `session.uploads` outlives the view, so a change of view or collection loses no photo. An upload's `state` is
 * pending, sending, ambiguous (the user must select one of its `boxes` as its `person`), enrolled or refused.
 */
export function renderEnrollView(api, collection, session) {
  const { element: errorBanner, wrapHandler, clearError } = createErrorBanner();
  const personInput = createIdInput(api);
  const uploadList = h("ul.uploads", { "aria-live": "polite" });
  const submitButton = h("button.primary", null, "Enroll");
  const imageInput = createImageInput({ multiple: true, signal: api.signal, onFiles: addFiles });
  const listUploads = (...states) => session.uploads.filter(({ state }) => states.includes(state));
  // The ambiguous uploads whose id is still the one in the field, so that a correction applies to them.
  const linkedUploads = new Set();

  function setUploads(uploads) {
    session.uploads = uploads;
    setChildren(uploadList, uploads.map(renderRow));
    if (uploads.length) showPreview(uploads.at(-1));
    else imageInput.showDropZone();
  }

  function updateUpload(upload, fields) {
    Object.assign(upload, fields);
    session.renderUploadRow(upload); // A request can finish after its view has been replaced.
  }

  function addFiles(files) {
    clearError();
    linkedUploads.clear();
    const uploads = files.map((file) => ({ file, state: "pending", status: "Ready to enroll", row: h("li") }));
    setUploads([...listUploads("pending", "sending", "ambiguous"), ...uploads]);
    for (const upload of uploads)
      decodeImage(upload.file).then((image) => updateUpload(upload, { image, thumbnail: renderFaceThumbnail(image) }));
    personInput.input.focus();
    personInput.input.select(); // It still holds the id of an enrollment that is unfinished.
  }

  function removeUpload(upload) {
    linkedUploads.delete(upload);
    setUploads(session.uploads.filter((other) => other !== upload));
    submitButton.focus();
  }

  function renderRow(upload) {
    const { file, row, state, thumbnail, crop } = upload;
    const status = state === "ambiguous" ? renderQuestion(upload) : upload.status;
    return setChildren(
      row,
      crop ?? thumbnail,
      h("div", null, h("bdi.file", null, file.name), h("div.status", null, status)),
      !["sending", "enrolled"].includes(state) && renderButton("Remove", () => removeUpload(upload), "subtle"),
    );
  }

  function listChoices(upload) {
    const createSelectHandler = (box) =>
      wrapHandler(async () => {
        if (upload.state !== "ambiguous") return;
        const typedId = personInput.getValue();
        // An id in the field that belongs to no pending photo may be a correction, or the next person's.
        if (typedId && upload.person && typedId !== upload.person && !listUploads("pending").length) {
          linkedUploads.add(upload);
          updateUpload(upload, { person: typedId });
          throw new Error("The id has changed. Check it, and select the face again.");
        }
        await enrollUploads([upload], upload.person || typedId, box);
        submitButton.focus({ preventScroll: true });
      });
    return upload.boxes
      .toSorted((first, second) => first.x - second.x)
      .map((box, index) => ({ box, label: `Face ${index + 1}`, kind: "choice", onclick: createSelectHandler(box) }));
  }

  function renderQuestion(upload) {
    const count = `${formatCount(upload.boxes.length, "face")}, from left to right. `;
    const question = upload.person ? ["Which is ", renderId(upload.person), "?"] : "Type the id, and select one.";
    const buttons = listChoices(upload).map(({ box, label, onclick }) =>
      renderButton([renderFaceThumbnail(upload.image, box), label], onclick, "tile"),
    );
    return [h("span.warning", null, count, question), h("div.choices", null, buttons)];
  }

  async function showPreview(upload) {
    const image = await imageInput.showPreview(upload.file);
    if (upload.state === "ambiguous") drawBoxes(image, listChoices(upload));
    if (upload.face) drawBoxes(image, [{ box: upload.face.box, label: upload.face.person, kind: "matched" }]);
    return image;
  }

  /** Enrollment alone ignores a face of under half the size of the largest, although it may be the intended one. */
  async function detectBoxes(file) {
    const { faces } = await api.detectFaces(file).catch((error) => {
      if (error.code !== "model_unavailable") throw error;
      return { faces: [] }; // The collection requires a liveness network that is missing. Enrollment needs none.
    });
    return faces.filter(({ reason }) => reason !== "not_a_face").map(({ box }) => box);
  }

  /** Resolves to the fields of `upload` that describe the outcome. */
  async function sendUpload(upload, person, box) {
    try {
      const boxes = box ? [box] : await detectBoxes(upload.file);
      if (boxes.length > 1) return { state: "ambiguous", person, boxes };
      const face = await enrollWithConfirmation(api, person, upload.file, box, () => showPreview(upload));
      if (face) return { state: "enrolled", face, crop: renderCrop(api, face.face_id), status: renderEnrollment(face) };
    } catch (error) {
      if (error.code === "multiple_faces") return { state: "ambiguous", person, boxes: error.boxes };
      if (error.code !== "face_mismatch" && error.name !== "AbortError") {
        const state = RETRIABLE_CODES.includes(error.code) ? "pending" : "refused";
        return { state, status: h("span.error", null, error.message) };
      }
    }
    const status = h("span.warning", null, "Not enrolled: the face does not match ", renderId(person), ".");
    return { state: "pending", status };
  }

  async function enrollUploads(uploads, person, box) {
    if (!person) throw new Error("Type the person's id.");
    if (!uploads.length) throw new Error("Add a photo first.");
    for (const upload of uploads) {
      if (session.isClosed || !listUploads("pending", "ambiguous").includes(upload)) continue;
      linkedUploads.delete(upload);
      updateUpload(upload, { state: "sending", status: "Enrolling…" });
      updateUpload(upload, await sendUpload(upload, person, box));
      if (upload.state === "ambiguous" && personInput.getValue() === person) linkedUploads.add(upload);
    }
    // Otherwise the next person's photo could be enrolled under this id. An id that was typed meanwhile is kept.
    if (uploads.some(({ face }) => face) && !linkedUploads.size && personInput.getValue() === person)
      personInput.input.value = "";
    if (!session.isClosed) showOutcome(uploads, person);
  }

  function showOutcome(uploads, person) {
    const unfinished = uploads.filter((upload) => !upload.face && session.uploads.includes(upload));
    const shownUpload = unfinished[0] ?? uploads.findLast(({ face }) => face);
    if (shownUpload && !api.signal.aborted) showPreview(shownUpload).then(() => revealRow(shownUpload));
    else if (unfinished.length) {
      const count = formatCount(unfinished.length, "photo was", "photos were");
      const link = h("a", { href: "#enroll" }, "See why");
      revealMessage(unfinished[0].row, `${count} not enrolled as `, renderId(person), ". ", link);
    }
  }

  const revealRow = ({ row }) => row.scrollIntoView({ block: "nearest" });

  personInput.input.addEventListener("input", () => {
    for (const upload of linkedUploads) updateUpload(upload, { person: personInput.getValue() });
  });
  session.uploads ??= [];
  session.renderUploadRow = renderRow;
  setUploads(listUploads("pending", "sending", "ambiguous", "refused"));

  const hint = "Your own id for the person, such as a staff number. If it exists, the faces are added to that person.";
  const form = h(
    "form.card.stack",
    { onsubmit: wrapHandler(() => enrollUploads(listUploads("pending"), personInput.getValue())) },
    renderField("Person's id", personInput.element, hint),
    uploadList,
    errorBanner,
    submitButton,
    h("small", null, "For many people, ", h("a", { href: "#import" }, "import a ZIP archive"), "."),
  );
  return [
    renderHeading(
      "Enroll",
      "One clear photo is enough, and a few varied ones are better. Only the face crop is stored.",
    ),
    h("div.columns", null, imageInput.element, form),
  ];
}
