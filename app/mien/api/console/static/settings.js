// A collection's settings. Only the fields that were edited are sent, so another admin's changes are kept.

import { confirmCollectionDeletion, confirmNewCollection } from "./collections.js";
import { confirmAction } from "./dialogs.js";
import { createErrorBanner, h, renderButton, renderField, renderHeading, setChildren, showToast } from "./dom.js";
import { formatCount } from "./format.js";

const RATE = { required: true, min: 1e-6, max: 0.5 };
const DISTANCE = { min: 0, max: 100, placeholder: "Calibrated" };
const DAYS = { min: 0, max: 36_500 };
const THRESHOLD_NAMES = ["threshold", "verify_threshold"];

// Each field is [name, label, createControl, hint]. A control is {element, getValue}.
const SECTIONS = {
  Matching: [
    ["target_fpir", "Target false positive rate (FPIR)", defineNumber(RATE), "The fraction of searches for a stranger that may match: 0.01 is 1%."],
    ["threshold", "Fixed identification threshold", defineNumber(DISTANCE), "It replaces the target FPIR, for the active model only."],
    ["target_fmr", "Target false match rate (FMR)", defineNumber(RATE), "The fraction of impostors that verification may accept."],
    ["verify_threshold", "Fixed verification threshold", defineNumber(DISTANCE), "It replaces the target FMR, for the active model only."],
    ["public_metadata_keys", "Public metadata keys", createListControl, "One a line. A match returns their values to every API key."],
  ],
  Liveness: [
    ["require_liveness", "Require liveness", createCheckbox, "Match only faces that pass the check for prints and screens."],
    ["liveness_threshold", "Liveness threshold", defineNumber({ required: true, min: 0, max: 1 }), "The lowest score of a live face, up to 1."],
  ],
  "Events and retention": [
    ["record_searches", "Record searches", createCheckbox, "An event for each face in a search or a verification."],
    ["event_images", "Store an image with each event", createCheckbox, "The face's crop, of strangers too."],
    ["event_retention_days", "Days to keep events", defineNumber({ ...DAYS, required: true }), "Older events are deleted at once."],
    ["retention_days", "Days to keep people", defineNumber({ ...DAYS, placeholder: "Forever" }), "From when each was added, unless they have their own expiry. They are then erased."],
  ],
};

function defineNumber(properties) {
  return (value) => {
    const element = h("input", { type: "number", step: "any", ...properties, value: value ?? "" });
    return { element, getValue: () => (element.value === "" ? null : element.valueAsNumber) };
  };
}

function createCheckbox(checked) {
  const element = h("input", { type: "checkbox", checked });
  return { element, getValue: () => element.checked };
}

function createListControl(values) {
  const element = h("textarea", { rows: 2, value: values.join("\n"), autocapitalize: "none", spellcheck: false });
  return { element, getValue: () => element.value.split("\n").map((line) => line.trim()).filter(Boolean) };
}

export async function renderSettingsView(api, collection, session) {
  const { element: errorBanner, wrapHandler } = createErrorBanner();
  const sections = h("div.stack");
  const fields = new Map(); // By name, each is {label, getValue, initialJson}.

  async function showSettings() {
    const model = (await api.listModels()).find(({ active }) => active);
    // The collection reports the thresholds in use, and the model those that are fixed.
    const values = { ...collection, threshold: model.threshold, verify_threshold: model.verify_threshold };
    const renderSetting = ([name, label, createControl, hint]) => {
      const { element, getValue } = createControl(values[name]);
      fields.set(name, { label, getValue, initialJson: JSON.stringify(getValue()) });
      if (THRESHOLD_NAMES.includes(name) && values[name] === null && collection[name] !== null)
        element.placeholder += `, now ${collection[name].toFixed(3)}`;
      if (element.type !== "checkbox") return renderField(label, element, hint);
      return h("div", null, h("label.check", null, element, label), h("small", null, hint));
    };
    const renderSection = ([title, settings]) =>
      h("section.card.stack", null, h("h2", null, title), h("div.form-grid.even", null, settings.map(renderSetting)));
    setChildren(sections, Object.entries(SECTIONS).map(renderSection));
  }

  async function saveSettings() {
    const edited = [...fields].filter(([, { getValue, initialJson }]) => JSON.stringify(getValue()) !== initialJson);
    const change = Object.fromEntries(edited.map(([name, { getValue }]) => [name, getValue()]));
    if (!edited.length) return showToast("Nothing has changed.");
    if (THRESHOLD_NAMES.some((name) => name in change) && (await api.getCollection()).model !== collection.model)
      throw new Error("Another model has been activated, and its distances differ. Reload, and set the threshold again.");
    if (!(await sendChange(change))) return;
    showToast("Saved.");
    await showSettings();
  }

  /** Resolves to false if the user declines a shorter retention period. */
  async function sendChange(change, confirmedCount) {
    try {
      collection = await api.changeCollection(change, confirmedCount);
      return true;
    } catch (error) {
      if (error.affected_people) return confirmRetention(change, error);
      throw new Error(error.message.replace(/^(\w+)[.\d]*(?=:)/, (text, name) => fields.get(name)?.label ?? text));
    }
  }

  function confirmRetention(change, { affected_people: affectedCount, overdue_people: overdueCount }) {
    const formatPeople = (count) => formatCount(count, "person", "people");
    return confirmAction({
      title: `Erase people after ${formatCount(change.retention_days, "day")}?`,
      body: [
        h("p", null, `This period applies to ${formatPeople(affectedCount)} already enrolled.`),
        overdueCount && h("p.error", null, `It erases ${formatPeople(overdueCount)} at once. This cannot be undone.`),
      ],
      confirmLabel: "Set retention",
      isDestructive: true,
      onConfirm: () => sendChange(change, affectedCount),
    });
  }

  await showSettings();
  const canManage = !session.scopedCollection;
  const confirmDeletion = wrapHandler(() => confirmCollectionDeletion(api, session));
  const actions = h(
    "div.actions",
    null,
    canManage && renderButton("Delete collection", confirmDeletion, "danger-outline"),
    h("button.primary", null, "Save"),
  );
  const createButton = canManage && renderButton("Create a collection", () => confirmNewCollection(api, session));
  return [
    renderHeading("Settings", `Of the collection ${collection.name}.`, createButton),
    h("form.stack", { onsubmit: wrapHandler(saveSettings) }, sections, errorBanner, actions),
  ];
}
