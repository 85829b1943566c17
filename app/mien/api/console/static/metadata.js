// The metadata editor. It sends only what was changed, as a JSON Merge Patch (RFC 7396).

import { confirmAction } from "./dialogs.js";
import { h, renderButton, renderId, setChildren } from "./dom.js";
import { formatValue } from "./format.js";

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export function confirmMetadataEdit(api, person) {
  const list = h("div.stack");
  const rows = new Set();
  const showRows = () => setChildren(list, [...rows].map(({ element }) => element));

  function addRow(key, value) {
    const keyInput = h("input", { value: key, "aria-label": "Key", placeholder: "Key", autocapitalize: "none" });
    const valueInput = h("input", { value: formatValue(value), "aria-label": "Value", placeholder: "Value" });
    const initialText = valueInput.value;
    const removeButton = renderButton("Remove", () => rows.delete(row) && showRows(), "subtle");
    const readEntry = () => {
      const text = valueInput.value;
      return [keyInput.value, text === initialText ? value : typeof value === "string" ? text : parseValue(text)];
    };
    const row = { element: h("div.metadata-row", null, keyInput, valueInput, removeButton), readEntry };
    rows.add(row);
    showRows();
    return keyInput;
  }

  function onConfirm() {
    const entries = [...rows].map((row) => row.readEntry()).filter(([key, value]) => key || value);
    if (new Map(entries).size < entries.length) throw new Error("Two rows have the same key.");
    if (entries.some(([key]) => !key)) throw new Error("Give each value a key.");
    return api.patchMetadata(person, computeMergePatch(person.metadata, Object.fromEntries(entries)));
  }

  for (const [key, value] of Object.entries(person.metadata)) addRow(key, value);
  const body = [list, h("div", null, renderButton("Add a key", () => addRow("", "").focus()))];
  return confirmAction({ title: ["Metadata of ", renderId(person.person)], body, confirmLabel: "Save", onConfirm });
}

function parseValue(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`${text} is not JSON, as the value was. For text, put it in double quotes.`);
  }
}

function computeMergePatch(before, after) {
  if (!isObject(before) || !isObject(after)) return after;
  const [oldValues, newValues] = [before, after].map((object) => new Map(Object.entries(object)));
  const changedKeys = [...oldValues.keys(), ...newValues.keys()].filter(
    (key) => JSON.stringify(oldValues.get(key)) !== JSON.stringify(newValues.get(key)),
  );
  return Object.fromEntries(
    changedKeys.map((key) => [key, computeMergePatch(oldValues.get(key), newValues.get(key) ?? null)]),
  );
}
