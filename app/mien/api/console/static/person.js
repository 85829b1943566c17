// The person dialog: lists a person's faces, and edits, renames, merges or erases the person.

import { confirmAction, openDialog } from "./dialogs.js";
import { createErrorBanner, h, renderButton, renderField, renderId, setChildren, showToast } from "./dom.js";
import { createIdInput, renderCrop } from "./faces.js";
import { formatCount, formatTimestamp, formatValue } from "./format.js";
import { confirmMerge } from "./merge.js";
import { confirmMetadataEdit } from "./metadata.js";

const PAGE_SIZE = 24;

/** If anything was changed, `onChange` is called once the dialog has closed. After a rename it gets the new id. */
export function openPersonDialog(api, personId, onChange) {
  const { element: errorBanner, wrapHandler } = createErrorBanner();
  const content = h("div.stack", null, h("p.loading", null, "Loading…"));
  const dialog = openDialog(renderId(personId), errorBanner, content);
  let hasChanged = false;

  function reportChange(newId) {
    if (hasChanged && dialog.open && !newId) return;
    hasChanged = true;
    dialog.closed.then(() => api.signal.aborted || onChange(newId));
  }

  async function readPerson() {
    try {
      return await Promise.all([api.getPerson(personId), api.listFaces(personId, PAGE_SIZE)]);
    } catch (error) {
      setChildren(content);
      if (error.code === "not_found") reportChange();
      throw error;
    }
  }

  async function loadPerson() {
    const faces = h("ul.faces");
    const loadMore = h("div.load-more");
    const appendPage = (page) => {
      faces.append(...page.items.map(renderFaceTile));
      const loadNextPage = wrapHandler(async () =>
        appendPage(await api.listFaces(personId, PAGE_SIZE, page.next_cursor)),
      );
      setChildren(loadMore, page.next_cursor && renderButton("Show more faces", loadNextPage));
    };
    const [person, firstPage] = await readPerson();
    const metadataRows = Object.entries(person.metadata).map(([key, value]) => [
      h("dt", null, key),
      h("dd", null, formatValue(value)),
    ]);
    // A canceled action may have been refused because the person has changed, so they are read again.
    const closeOnSuccess = (applyChange) =>
      wrapHandler(async () => {
        const result = await applyChange();
        if (!result) return loadPerson();
        reportChange(result.newId);
        dialog.close();
      });
    const editMetadata = wrapHandler(async () => {
      await confirmMetadataEdit(api, person);
      await loadPerson();
    });
    appendPage(firstPage);
    setChildren(
      content,
      h("p", null, `${formatCount(person.faces, "face")}. Added ${formatTimestamp(person.created_at)}.`),
      person.expires_at && h("p", null, `Expires ${formatTimestamp(person.expires_at)}, and is then erased.`),
      faces,
      loadMore,
      metadataRows.length && h("dl.metadata", null, metadataRows),
      h(
        "div.button-pair",
        null,
        renderButton(
          "Erase",
          closeOnSuccess(() => confirmErase(api, person)),
          "danger-outline",
        ),
        renderButton("Edit metadata", editMetadata),
        renderButton("Export data", wrapHandler(downloadExport)),
        renderButton(
          "Rename or merge",
          closeOnSuccess(() => confirmRename(api, person)),
        ),
      ),
    );
  }

  async function downloadExport() {
    const href = URL.createObjectURL(await api.exportPerson(personId));
    h("a", { href, download: `${personId}.zip` }).click();
    dialog.closed.then(() => URL.revokeObjectURL(href));
  }

  function renderFaceTile({ face_id }) {
    const onclick = wrapHandler(async () => {
      const body = [
        renderCrop(api, face_id),
        h("p", null, "The person and their other faces stay. This cannot be undone."),
        renderModelWarning(await api.listFittedModels(personId, face_id)),
      ];
      const onConfirm = () => api.eraseFace(face_id).then(() => reportChange());
      await confirmAction({ title: "Erase this face?", body, confirmLabel: "Erase face", isDestructive: true, onConfirm });
      await loadPerson();
    });
    return h(
      "li",
      null,
      renderCrop(api, face_id),
      h("button", { onclick, title: "Erase this face", "aria-label": `Erase face ${face_id}` }, "×"),
    );
  }

  wrapHandler(loadPerson)();
}

/** Name the models that an erasure withdraws. */
function renderModelWarning(models) {
  const describeModel = ({ id, active }) =>
    `Model ${id} was fitted on what you erase, so it is ${active ? "refitted and replaced" : "deleted"}.`;
  return models.map((model) => h("p.warning", null, describeModel(model)));
}

async function confirmErase(api, person) {
  return confirmAction({
    title: ["Erase ", renderId(person.person), "?"],
    body: [
      h("p", null, `This erases their id, metadata and ${formatCount(person.faces, "face")}. It cannot be undone.`),
      renderModelWarning(await api.listFittedModels(person.person)),
    ],
    confirmLabel: "Erase person",
    isDestructive: true,
    onConfirm: () => api.erasePerson(person).then(() => showToast("Erased ", renderId(person.person), ".")),
  });
}

/** Resolves to {newId}, or to false if the user cancels. */
async function confirmRename(api, person) {
  const personInput = createIdInput(api, person.person);
  const toMergeParty = ({ person, version, first_face_id }) => ({ person, version, faceId: first_face_id });
  let newId;
  const onConfirm = async () => {
    newId = personInput.getValue();
    try {
      showToast("Renamed to ", renderId((await api.renamePerson(person, newId)).person), ".");
    } catch (error) {
      if (error.code !== "conflict") throw error;
      return confirmMerge(api, toMergeParty(person), toMergeParty(await api.getPerson(newId)));
    }
  };
  const body = renderField("New id", personInput.element, "To merge them into someone else, give that person's id.");
  const title = ["Rename ", renderId(person.person)];
  return (await confirmAction({ title, body, confirmLabel: "Rename", onConfirm })) && { newId };
}
