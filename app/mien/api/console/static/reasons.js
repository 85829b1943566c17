// What each value of `reason` means to the person at the console.

export const REASON_MESSAGES = {
  too_small: "The face is too small to match. Move closer, or use a larger photo.",
  blurred: "The face is too blurred to match.",
  too_dark: "The face is too dark to match.",
  not_a_face: "This may not be a face, or it is turned too far.",
  occluded: "A mask or dark lenses hide too much of the face.",
  already_named: "Another face in this photo is a closer match for the same person.",
  presentation_attack: "This looks like a print or a screen, not a live person.",
  too_close: "The face fills too much of the frame for a liveness check. Move back.",
  no_color: "A liveness check needs a color photo.",
  same_image: "Both sides show the same picture. Take a new selfie.",
  no_face: "No face was found.",
  wrong_turns: "The head turns did not follow the steps.",
  face_changed: "The recording shows more than one person's face.",
};
