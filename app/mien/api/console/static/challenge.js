// Active liveness: guides a person through a challenge's head turns, and sends the camera's frames.

import { createErrorBanner, h, renderButton, renderEmptyState, renderHeading, renderId, setChildren } from "./dom.js";
import { captureFrame, openCamera } from "./image-input.js";
import { REASON_MESSAGES } from "./reasons.js";

const PREPARE_MS = 1500;
const TURN_MS = 1500;
const RETURN_MS = 1500;
const FRAME_INTERVAL_MS = 100;
const FRAME_QUALITY = 0.7;
// The preview is mirrored, so an arrow points to the person's own side. The frames that are sent are not.
const STEP_PROMPTS = { left: "← Turn your head left", right: "Turn your head right →" };
const CENTER_PROMPT = "Face the camera";
const MESSAGES = {
  ...REASON_MESSAGES,
  presentation_attack: "No live head was seen turning. Turn further, in good light.",
};

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function renderChallengeView(api) {
  const { element: errorBanner, wrapHandler } = createErrorBanner();
  const results = h("section.stack", { "aria-label": "Result", "aria-live": "polite" });
  const preview = h("div.preview");
  const prompt = h("p.prompt", { "aria-live": "assertive" });
  const progress = h("progress", { value: 0, "aria-label": "Steps completed" });
  const showInstructions = () => {
    const hint = "Turn your head as each prompt says, about halfway to your shoulder, and back.";
    setChildren(preview, h("div.drop-zone", null, h("strong", null, "Follow the prompts"), hint));
    setChildren(prompt);
  };

  async function runChallenge() {
    const stream = await openCamera("user");
    const stopCamera = () => stream.getTracks().forEach((track) => track.stop());
    api.signal.addEventListener("abort", stopCamera);
    let challenge, frames;
    try {
      api.signal.throwIfAborted();
      const video = h("video.mirrored", { srcObject: stream, muted: true, playsInline: true });
      setChildren(preview, video);
      setChildren(results);
      setChildren(prompt, CENTER_PROMPT);
      progress.value = 0;
      await video.play();
      await sleep(PREPARE_MS);
      challenge = await api.createChallenge();
      frames = await recordSteps(video, challenge.steps);
    } finally {
      stopCamera();
      showInstructions();
    }
    setChildren(results, h("p.loading", null, "Checking…"));
    const result = await api.answerChallenge(challenge.id, frames).finally(() => setChildren(results));
    setChildren(results, renderResult(result, challenge.steps));
  }

  async function recordSteps(video, steps) {
    const frames = [await captureFrame(video, FRAME_QUALITY)];
    const recordPhase = async (text, durationMs) => {
      setChildren(prompt, text);
      for (const endTime = performance.now() + durationMs; performance.now() < endTime; ) {
        api.signal.throwIfAborted();
        const [frame] = await Promise.all([captureFrame(video, FRAME_QUALITY), sleep(FRAME_INTERVAL_MS)]);
        frames.push(frame);
      }
    };
    for (const [index, step] of steps.entries()) {
      await recordPhase(STEP_PROMPTS[step], TURN_MS);
      await recordPhase(CENTER_PROMPT, RETURN_MS);
      progress.value = (index + 1) / steps.length;
    }
    return frames;
  }

  showInstructions();
  setChildren(results, renderEmptyState("The result appears here", "The recording is not stored."));
  const controls = h("div.controls", null, renderButton("Start", wrapHandler(runChallenge), "primary"));
  const camera = h("section.card.image-input", { "aria-label": "Camera" }, prompt, preview, progress, errorBanner, controls);
  return [
    renderHeading("Liveness", "Check that a live person is at the camera, and identify them."),
    h("div.columns", null, camera, results),
  ];
}

function renderResult({ is_live, match, reason, observed_steps }, steps) {
  const explanation = MESSAGES[reason] ?? (!match && "Nobody enrolled is within the threshold.");
  return h(
    "article.card.stack",
    null,
    h("div", null, h(is_live ? "span.tag.success" : "span.tag.warning", null, is_live ? "Live" : "Not live")),
    is_live && h("h2", null, match ? renderId(match) : "Unknown"),
    explanation && h("p", null, explanation),
    h("small", null, `Asked: ${steps.join(", ")}. Seen: ${observed_steps.join(", ") || "no turn"}.`),
  );
}
