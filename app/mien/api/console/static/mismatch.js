// Enrollment that asks for confirmation if the face does not match the person, and warns if it matches another.

import { confirmAction } from "./dialogs.js";
import { h, renderId } from "./dom.js";
import { renderCrop } from "./faces.js";
import { renderFaceThumbnail } from "./image-input.js";

/** Resolves to the enrollment, or to null if the user declines. `getImage` resolves to the preview of `file`. */
export async function enrollWithConfirmation(api, person, file, box, getImage) {
  try {
    return await api.enrollFace(person, file, box);
  } catch (error) {
    if (error.code !== "face_mismatch" || api.signal.aborted) throw error;
  }
  const [image, { first_face_id: faceId }] = await Promise.all([getImage(), api.getPerson(person)]);
  const newFace = renderFaceThumbnail(image, box);
  const renderFigure = (content, caption) => content && h("figure", null, content, h("figcaption", null, caption));
  const body = [
    h("div.comparison", null, renderFigure(renderCrop(api, faceId), "Enrolled"), renderFigure(newFace, "New")),
    h("p", null, "This face does not match ", renderId(person), ". If you enroll it, it is identified as that person."),
  ];
  let enrollment = null;
  const onConfirm = async () => (enrollment = await api.enrollFace(person, file, box, true));
  const confirmLabel = "Enroll anyway";
  await confirmAction({ title: "Is this the same person?", body, confirmLabel, isDestructive: true, onConfirm });
  return enrollment;
}

export const renderEnrollment = ({ person, created, also_matches }) => [
  h("span.success", null, created ? "Enrolled as " : "Already enrolled as ", renderId(person)),
  also_matches && h("p.warning", null, "This face also matches ", renderId(also_matches.person), "."),
];
