// The Import view: a ZIP archive, an optional roster, and a preview of the plan that the service makes from them.

import {
  createErrorBanner,
  h,
  renderButton,
  renderField,
  renderHeading,
  renderId,
  renderOptions,
  renderTable,
  setChildren,
} from "./dom.js";
import { formatCount, formatValue } from "./format.js";
import { createEntryList, startImport } from "./import-run.js";
import { listMembers, NameEncodingError, readMember } from "./zip.js";

const PREVIEW_ROW_COUNT = 8;
const MAX_ROSTER_BYTES = 3 * 2 ** 20; // A plan request has 4 MB, of which the file names may take 1 MB.
const ROSTER_PATTERN = /\.(csv|tsv|xlsx)$/i;
const HIDDEN_PATTERN = /(^|[/\\])(\.|~\$|__MACOSX)/;
const [NO_ROSTER, SEPARATE_ROSTER] = ["/none", "/separate"]; // Other values of the select are member names.
const ID_SOURCES = {
  "": "Automatic",
  folder: "The photo's directory",
  "top-folder": "The top directory",
  file: "The file name",
  "numbered-file": "The file name, without its number",
};
const ROSTER_ENCODINGS = {
  "": "Unicode",
  cp1252: "Western European (cp1252)",
  cp1250: "Central European (cp1250)",
  cp1251: "Cyrillic (cp1251)",
  cp1253: "Greek (cp1253)",
  cp1254: "Turkish (cp1254)",
  cp1255: "Hebrew (cp1255)",
  cp1256: "Arabic (cp1256)",
  mac_roman: "Mac OS Roman",
  cp932: "Japanese (cp932)",
  gbk: "Simplified Chinese (GBK)",
  cp950: "Traditional Chinese (cp950)",
  cp949: "Korean (cp949)",
};
const NAME_ENCODINGS = {
  "utf-8": "Unicode",
  cp850: "Windows, western Europe (cp850)",
  cp437: "Windows, United States (cp437)",
  ibm866: "Windows, Cyrillic (cp866)",
  shift_jis: "Japanese (Shift JIS)",
  gbk: "Simplified Chinese (GBK)",
  big5: "Traditional Chinese (Big5)",
  "euc-kr": "Korean (EUC-KR)",
};
// By the name of the plan's field. The service's messages name the same options of `mien import`.
const OPTION_LABELS = {
  by: "Id from",
  id_column: "Id column",
  image_column: "Photo column",
  encoding: "Roster encoding",
  sheet: "Sheet",
};

/** Replace the command's options in `message` with the labels of their fields. */
function translateOptions(message) {
  return message
    .replace("give `mien import` its ", "choose its ")
    .replace("Add --by", "Choose --by")
    .replace(/--by ([a-z-]+)/g, (text, value) => (ID_SOURCES[value] ? `"Id from: ${ID_SOURCES[value]}"` : text))
    .replace(/--([a-z-]+)/g, (text, name) => {
      const label = OPTION_LABELS[name.replace("-", "_")];
      return label ? `"${label}"` : text;
    })
    .replace(/^files: .*/, "The archive's file names are too long in total. Split it, or use mien import.");
}

/** `session.importRun` outlives the view, so an import continues while the user looks at another. */
export function renderImportView(api, collection, session) {
  const { element: errorBanner, showError, clearError } = createErrorBanner();
  const archiveInput = h("input", { type: "file", accept: ".zip", onchange: () => selectFiles() });
  const rosterInput = h("input", { type: "file", accept: ".csv,.tsv,.txt,.xlsx", onchange: () => selectFiles() });
  const nameEncoding = h("select", { onchange: () => schedulePreview(loadArchive) }, renderOptions(NAME_ENCODINGS));
  const rosterSelect = h("select", { onchange: () => schedulePreview(resetRosterOptions) });
  const onchange = () => schedulePreview();
  const controls = {
    by: h("select", { onchange }, renderOptions(ID_SOURCES)),
    id_column: h("select", { onchange }),
    image_column: h("select", { onchange }),
    encoding: h("select", { onchange }, renderOptions(ROSTER_ENCODINGS)),
    sheet: h("input", { onchange, placeholder: "Automatic" }),
  };
  const optionFields = h("div.form-grid");
  const preview = h("section.card.stack.import-step", { "aria-label": "Preview" });
  const content = h("div.stack");
  const excludedKeys = new Set();
  let archive = null; // {file, members}
  let hasLegacyNames = false;
  let latestUpdate = Promise.resolve();

  function selectFiles() {
    nameEncoding.value = "utf-8";
    controls.by.value = "";
    hasLegacyNames = false;
    schedulePreview(loadArchive);
  }

  /** Updates run in order, and only the last one shows its result. Until then there is no plan to import. */
  function schedulePreview(prepare) {
    clearError();
    preview.inert = true;
    const update = (latestUpdate = latestUpdate.then(async () => {
      let children = [];
      try {
        await prepare?.();
        if (update === latestUpdate && archive) children = await buildPreview();
      } catch (error) {
        hasLegacyNames ||= error instanceof NameEncodingError;
        if (error.columns) setColumns(error.columns);
        if (update === latestUpdate) showError(new Error(translateOptions(error.message)));
      }
      if (update !== latestUpdate) return;
      preview.inert = false;
      setChildren(preview, children);
      showOptionFields();
    }));
  }

  async function loadArchive() {
    const [[file], [rosterFile]] = [archiveInput.files, rosterInput.files];
    archive = null;
    if (!file) return;
    archive = { file, members: await listMembers(file, nameEncoding.value) };
    const names = [...archive.members.keys()].filter((name) => ROSTER_PATTERN.test(name) && !HIDDEN_PATTERN.test(name));
    const choices = [
      rosterFile ? [SEPARATE_ROSTER, rosterFile.name] : names.length > 1 && ["", "Choose one"],
      ...names.map((name) => [name, `${name}, in the ZIP`]),
      [NO_ROSTER, "None: the paths give the ids"],
    ];
    setChildren(rosterSelect, renderOptions(choices.filter(Boolean)));
    resetRosterOptions();
  }

  function resetRosterOptions() {
    setColumns([]);
    controls.encoding.value = controls.sheet.value = "";
  }

  function setColumns(columns) {
    for (const select of [controls.id_column, controls.image_column]) {
      const value = columns.includes(select.value) ? select.value : "";
      setChildren(select, renderOptions([["", "Automatic"], ...columns.map((column) => [column, column])])).value = value;
    }
  }

  function showOptionFields() {
    const rosterName = rosterSelect.value === SEPARATE_ROSTER ? rosterInput.files[0]?.name : rosterSelect.value;
    const rosterOptions = ["id_column", "image_column", /\.xlsx$/i.test(rosterName) ? "sheet" : "encoding"];
    const names = ["by", ...(rosterName && rosterName !== NO_ROSTER ? rosterOptions : [])];
    const focused = document.activeElement;
    setChildren(
      optionFields,
      hasLegacyNames && renderField("File name encoding", nameEncoding),
      archive && renderField("Roster to use", rosterSelect),
      archive && names.map((name) => renderField(OPTION_LABELS[name], controls[name])),
    );
    if (optionFields.contains(focused)) focused.focus({ preventScroll: true });
  }

  function readRoster() {
    const { value } = rosterSelect;
    if (!value) throw new Error("The archive has several possible rosters. Choose the one to use.");
    if (value === NO_ROSTER) return null;
    if (value !== SEPARATE_ROSTER) return readMember(archive.file, archive.members.get(value), MAX_ROSTER_BYTES);
    if (rosterInput.files[0].size > MAX_ROSTER_BYTES) throw new Error("The roster is over 3 MB. Use mien import.");
    return rosterInput.files[0];
  }

  async function buildPreview() {
    const roster = await readRoster();
    const names = [...archive.members.keys()].filter((name) => name !== rosterSelect.value);
    const values = Object.entries(controls).map(([name, { value }]) => [name, value]);
    const options = { archive_name: archive.file.name, ...Object.fromEntries(values) };
    let plan = await api.planImport(names, roster, options);
    const keys = plan.metadata_columns;
    if (keys.some((key) => excludedKeys.has(key))) {
      const metadata_columns = JSON.stringify(keys.filter((key) => !excludedKeys.has(key)));
      plan = await api.planImport(names, roster, { ...options, metadata_columns });
    }
    setColumns(plan.columns);
    return renderPlan(plan.entries, keys);
  }

  function renderKeyCheckbox(key) {
    const toggleKey = () => {
      if (!excludedKeys.delete(key)) excludedKeys.add(key);
      schedulePreview();
      latestUpdate.then(() => [...preview.querySelectorAll("input")].find(({ value }) => value === key)?.focus());
    };
    const checkbox = h("input", { type: "checkbox", value: key, checked: !excludedKeys.has(key), onchange: toggleKey });
    return h("label.check", null, checkbox, key);
  }

  function renderPlan(entries, metadataKeys) {
    const planned = entries.filter(({ code }) => !code);
    const refusals = createEntryList("Cannot be imported");
    const skips = createEntryList("Skipped");
    for (const entry of entries)
      if (entry.code) (entry.is_skipped ? skips : refusals).addEntry(entry, translateOptions(entry.detail));
    const people = formatCount(new Set(planned.map(({ person }) => person)).size, "person", "people");
    const renderMetadata = (metadata) =>
      Object.entries(metadata).map(([key, value]) => h("div", null, `${key}: ${formatValue(value)}`));
    const rows = planned
      .slice(0, PREVIEW_ROW_COUNT)
      .map(({ file, person, metadata }) => [renderId(file), renderId(person), renderMetadata(metadata)]);
    const onImport = () => {
      session.importRun = startImport(api, session, archive, planned, refusals);
      showStep();
    };
    return [
      h("h2", null, `${formatCount(planned.length, "photo")} of ${people}`),
      metadataKeys.length && [
        h("p", null, "These columns are stored as metadata. Clear those that you do not need."),
        h("div.check-list", null, metadataKeys.map(renderKeyCheckbox)),
      ],
      rows.length && h("div.wrapped", null, renderTable(["File", "Id", "Metadata"], rows)),
      planned.length > rows.length && h("small", null, `These are the first ${rows.length}.`),
      refusals.element,
      skips.element,
      planned.length && h("div.actions.start", null, renderButton(`Import into ${collection.name}`, onImport, "primary")),
    ];
  }

  function showStep() {
    const { importRun } = session;
    if (!importRun) return setChildren(content, form, preview);
    importRun.onDismiss = () => {
      session.importRun = null;
      archiveInput.value = rosterInput.value = "";
      setChildren(preview);
      selectFiles();
      showStep();
    };
    setChildren(content, importRun.element);
  }

  const form = h(
    "section.card.stack",
    null,
    h(
      "div.form-grid.even",
      null,
      renderField("ZIP archive", archiveInput, "A directory for each person, or photos that are named for the ids."),
      renderField("Roster (optional)", rosterInput, "A CSV file or an .xlsx workbook. It may also be inside the ZIP."),
    ),
    optionFields,
    errorBanner,
  );
  showStep();
  return [renderHeading("Import", "Enroll many people. Nothing is stored until you confirm the preview."), content];
}
