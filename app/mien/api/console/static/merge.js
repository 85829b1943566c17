import { confirmAction } from "./dialogs.js";
import { h, renderId, renderTable, showToast } from "./dom.js";
import { renderCrop } from "./faces.js";
import { formatValue } from "./format.js";

export function renderPersonFigure(api, { person, faceId }) {
  return h("figure", null, renderCrop(api, faceId), h("figcaption", null, renderId(person)));
}

/** `source` and `target` are {person, version, faceId}, as the user saw them. Resolves to whether they were merged. */
export async function confirmMerge(api, source, target) {
  const [dropped, kept] = await Promise.all(
    [source, target].map(async ({ person }) => (await api.getPerson(person)).metadata),
  );
  const conflicts = Object.keys(dropped)
    .filter((key) => Object.hasOwn(kept, key) && JSON.stringify(kept[key]) !== JSON.stringify(dropped[key]))
    .map((key) => [key, formatValue(dropped[key]), formatValue(kept[key])]);
  const body = [
    h(
      "div.person-figures",
      null,
      renderPersonFigure(api, source),
      h("span", { "aria-hidden": true }, "→"),
      renderPersonFigure(api, target),
    ),
    h(
      "p",
      null,
      ["The faces and metadata of ", renderId(source.person), " move to ", renderId(target.person)],
      ", and the first id is deleted. This cannot be undone.",
    ),
    conflicts.length && h("div.wrapped", null, renderTable(["Conflicting metadata", "Dropped", "Kept"], conflicts)),
  ];
  const onConfirm = async () => {
    await api.mergePerson(source, target);
    showToast("Merged into ", renderId(target.person), ".");
  };
  return confirmAction({ title: "Merge these two?", body, confirmLabel: "Merge", onConfirm });
}
