// The dialogs that create and delete a collection.

import { confirmAction } from "./dialogs.js";
import { h, renderField, renderOptions, showToast } from "./dom.js";
import { formatCount } from "./format.js";
import { ENGINE_DESCRIPTIONS } from "./model.js";

const STARTER_ENGINES = ["mslbp", "neural"]; // The others must be fitted on enrolled faces.

export function confirmNewCollection(api, session) {
  const input = h("input", { required: true, maxLength: 64, pattern: "[a-z0-9_\\-]+", autocapitalize: "none" });
  const engines = STARTER_ENGINES.map((name) => [name, `${name}: ${ENGINE_DESCRIPTIONS[name]}`]);
  const engine = h("select", null, renderOptions(engines));
  const body = [
    renderField("Name", input, "Lowercase letters, digits, - and _. A collection has its own people and its own model."),
    renderField("Engine", engine),
  ];
  const onConfirm = async () => {
    const { name } = await api.createCollection(input.value, engine.value);
    session.selectCollection(name, await api.listCollections());
  };
  return confirmAction({ title: "New collection", body, confirmLabel: "Create", onConfirm });
}

export async function confirmCollectionDeletion(api, session) {
  const { name, people, faces } = await api.getCollection();
  const input = h("input", { required: true, autocomplete: "off", autocapitalize: "none" });
  const body = [
    h(
      "p",
      null,
      `This erases ${formatCount(people, "person", "people")} and ${formatCount(faces, "face")}, with the collection's `,
      "models, events, streams and webhooks, and revokes the API keys that are scoped to it. It cannot be undone.",
      name === "default" && " An empty collection named default takes its place.",
    ),
    renderField("Type its name to confirm", input),
  ];
  const onConfirm = async () => {
    if (input.value !== name) throw new Error(`Type ${name} to delete it.`);
    await api.deleteCollection(name);
    showToast(`Deleted ${name}.`);
    session.selectCollection("default", await api.listCollections());
  };
  return confirmAction({ title: `Delete ${name}?`, body, confirmLabel: "Delete", isDestructive: true, onConfirm });
}
