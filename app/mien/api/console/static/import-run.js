// Uploading the entries of an import plan in batches, with progress and refusals.

import { MAX_UPLOAD_BYTES } from "./api.js";
import { h, renderButton, renderId, renderTable, revealMessage, setChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { readMember } from "./zip.js";

const MAX_BATCH_SIZE = 16;
const MAX_BATCH_BYTES = 8 * 2 ** 20; // A larger photo is sent alone.
const RETRY_DELAYS_MS = [1000, 4000];
const LIST_PAGE_SIZE = 50;
// The API's own messages name request fields.
const MESSAGES_BY_CODE = {
  multiple_faces: "The photo shows several faces. Select one in the Enroll view.",
  face_mismatch: "The face does not match this person's other faces. If it is right, confirm it in the Enroll view.",
};

/** A table of entries with a reason each. It is rendered a page at a time, and is empty until it has an entry. */
export function createEntryList(title) {
  const element = h("div.stack.wrapped.import-step");
  const heading = h("h2");
  const table = renderTable(["File", "Id", "Reason"], []);
  const moreButton = renderButton("Show more", () => showRows((maxRowCount += LIST_PAGE_SIZE)), "link");
  const body = table.querySelector("tbody");
  const rows = [];
  let maxRowCount = LIST_PAGE_SIZE;

  function showRows() {
    for (const cells of rows.slice(body.rows.length, maxRowCount))
      body.append(h("tr", null, cells.map((cell) => h("td", null, renderId(cell)))));
    heading.textContent = `${title}: ${rows.length.toLocaleString("en")}`;
    moreButton.hidden = rows.length <= maxRowCount;
    if (!element.firstChild) setChildren(element, heading, table, moreButton);
  }

  function addEntry({ file, person }, reason) {
    rows.push([file, person, reason]);
    showRows();
  }

  return { element, addEntry, getCount: () => rows.length };
}

/** Returns {element, onDismiss}. The caller sets `onDismiss`. `refusals` has the entries that the plan refused. */
export function startImport(api, session, { file, members }, entries, refusals) {
  const title = `Import of ${file.name} into ${session.collection}`;
  const progressBar = h("progress", { max: entries.length, value: 0, "aria-label": "Progress" });
  const status = h("p", { role: "status" });
  const errorBanner = h("div.error-banner", { role: "alert" });
  const actions = h("div.actions.start");
  const duplicates = createEntryList("Possible duplicates");
  const children = [h("h2.id", null, title), progressBar, status, errorBanner, actions];
  const run = { element: h("section.card.stack", null, children, refusals.element, duplicates.element) };
  let [nextIndex, createdCount, repeatedCount] = [0, 0, 0];
  let isStopRequested = false;

  function showProgress(state) {
    progressBar.value = nextIndex;
    const counts = `${createdCount} enrolled, ${repeatedCount} already enrolled, ${refusals.getCount()} refused.`;
    setChildren(status, `${state}: ${nextIndex} of ${formatCount(entries.length, "photo")}. ${counts}`);
  }

  /** Resolves to the next entries, each with its `image` or the `error` of reading it. */
  async function readBatch() {
    const batch = [];
    let batchBytes = 0;
    for (const entry of entries.slice(nextIndex, nextIndex + MAX_BATCH_SIZE)) {
      const member = members.get(entry.file);
      if ((batchBytes += member.size) > MAX_BATCH_BYTES && batch.length) break;
      try {
        batch.push({ ...entry, image: await readMember(file, member, MAX_UPLOAD_BYTES) });
      } catch (error) {
        batch.push({ ...entry, error });
      }
    }
    return batch;
  }

  /** Resolves to a result for each entry. A repeat is safe, since an image is enrolled once for a person. */
  async function sendBatch(batch, attempt = 0) {
    try {
      return batch.length ? (await api.enrollFaces(batch)).results : [];
    } catch (error) {
      if (error.code === "image_too_large") {
        if (batch.length === 1) return [{ code: error.code, detail: error.message }];
        const middle = batch.length >> 1; // A proxy may have a lower limit than the service.
        return [...(await sendBatch(batch.slice(0, middle))), ...(await sendBatch(batch.slice(middle)))];
      }
      if (error.code !== "unavailable" || attempt === RETRY_DELAYS_MS.length) throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAYS_MS[attempt]));
      return sendBatch(batch, attempt + 1);
    }
  }

  function recordResult(entry, { code, detail, created, also_matches }) {
    if (detail) return refusals.addEntry(entry, MESSAGES_BY_CODE[code] ?? detail);
    if (created) createdCount += 1;
    else repeatedCount += 1;
    if (also_matches) duplicates.addEntry(entry, `The face also matches ${also_matches.person}.`);
  }

  async function uploadEntries() {
    const warnBeforeUnload = (event) => event.preventDefault();
    isStopRequested = false;
    setChildren(errorBanner);
    setChildren(actions, renderButton("Stop", () => (isStopRequested = true)));
    addEventListener("beforeunload", warnBeforeUnload);
    try {
      while (nextIndex < entries.length && !isStopRequested && !session.isClosed) {
        showProgress("Importing");
        const batch = await readBatch();
        const results = await sendBatch(batch.filter(({ image }) => image));
        for (const entry of batch) recordResult(entry, entry.error ? { detail: entry.error.message } : results.shift());
        nextIndex += batch.length;
      }
    } catch (error) {
      setChildren(errorBanner, error.message);
    }
    removeEventListener("beforeunload", warnBeforeUnload);
    if (!session.isClosed) showOutcome();
  }

  function showOutcome() {
    const isFinished = nextIndex === entries.length;
    showProgress(isFinished ? "Finished" : "Stopped");
    setChildren(
      actions,
      !isFinished && renderButton("Resume", uploadEntries, "primary"),
      renderButton("Import another", () => run.onDismiss()),
    );
    revealMessage(status, `${title}. ${status.textContent} `, h("a", { href: "#import" }, "Details"));
  }

  uploadEntries();
  return run;
}
