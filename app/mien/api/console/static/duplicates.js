import { confirmAction } from "./dialogs.js";
import { createErrorBanner, h, renderButton, renderEmptyState, renderHeading, renderId, setChildren } from "./dom.js";
import { renderDistanceGauge } from "./faces.js";
import { formatCount, formatTimestamp } from "./format.js";
import { isJobPending, pollJob, renderJobFailure } from "./jobs.js";
import { confirmMerge, renderPersonFigure } from "./merge.js";

const MAX_VISIBLE_PAIRS = 12;

export async function renderDuplicatesView(api) {
  const { element: errorBanner, wrapHandler } = createErrorBanner();
  const results = h("div.stack");
  const watchJob = async (job) => showPairs(await pollJob(api, job, results));
  const searchButton = renderButton(
    "Look for duplicates",
    wrapHandler(async () => watchJob(await api.findDuplicates())),
    "primary",
  );

  /** The pairs are read again after a refusal too, since its cause is that someone has changed. */
  function wrapReview(job, action) {
    return wrapHandler(async () => {
      try {
        await action();
      } finally {
        showPairs(await api.getJob(job.id));
      }
    });
  }

  function showPairs(job) {
    if (job.state === "failed") return setChildren(results, renderJobFailure(job));
    const { pairs, rejected_count: rejectedCount } = job.result;
    const searchLabel = `the search of ${formatTimestamp(job.created_at)}`;
    const rejections =
      rejectedCount &&
      h(
        "p",
        null,
        `${formatCount(rejectedCount, "matching pair is", "matching pairs are")} marked as different people. `,
        renderButton("Review again", wrapReview(job, confirmClearing), "link"),
      );
    if (!pairs.length)
      return setChildren(results, rejections, renderEmptyState("No pairs to review", `None is left from ${searchLabel}.`));
    const truncationNote = pairs.length > MAX_VISIBLE_PAIRS ? ` These are the nearest ${MAX_VISIBLE_PAIRS}.` : "";
    const summary = `${formatCount(pairs.length, "pair")} to review, from ${searchLabel}.${truncationNote}`;
    const cards = pairs.slice(0, MAX_VISIBLE_PAIRS).map((pair) => renderPairCard(pair, job));
    setChildren(results, h("p", null, summary), rejections, h("ul.pairs", null, cards));
  }

  function confirmClearing() {
    const body = h("p", null, "This removes every mark in the collection, whoever made it.");
    const onConfirm = api.clearRejectedPairs;
    return confirmAction({ title: "Review these pairs again?", body, confirmLabel: "Remove marks", onConfirm });
  }

  function renderPairCard(pair, job) {
    const first = { person: pair.person, version: pair.version, faceId: pair.face_id };
    const second = { person: pair.other, version: pair.other_version, faceId: pair.other_face_id };
    const renderMergeButton = (target, source) =>
      renderButton(
        ["Keep ", renderId(target.person)],
        wrapReview(job, () => confirmMerge(api, source, target)),
      );
    return h(
      "li.card.stack",
      null,
      h("div.person-figures", null, renderPersonFigure(api, first), renderPersonFigure(api, second)),
      pair.has_erased_face
        ? h("small.warning", null, "A face that matched has since been erased. Search again to compare the rest.")
        : renderDistanceGauge(pair.distance, job.result.threshold),
      h("div.button-pair", null, renderMergeButton(first, second), renderMergeButton(second, first)),
      renderButton(
        "Different people",
        wrapReview(job, () => api.rejectPair(pair)),
        "subtle",
      ),
    );
  }

  const latestJob = (await api.listJobs()).find((job) => job.kind === "duplicates");
  const introduction = "A search compares every face with everyone else's, and lists the pairs that match.";
  if (!latestJob) setChildren(results, renderEmptyState("No search yet", introduction));
  else if (isJobPending(latestJob)) wrapHandler(() => watchJob(latestJob))();
  else showPairs(latestJob);
  return [
    renderHeading("Duplicates", "Find people who are enrolled under two ids, and merge them.", searchButton),
    h("div.stack", null, errorBanner, results),
  ];
}
