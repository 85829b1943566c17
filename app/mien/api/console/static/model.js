import { confirmAction, openDialog } from "./dialogs.js";
import { createErrorBanner, h, renderButton, renderField, renderHeading, renderTable, setChildren } from "./dom.js";
import { formatCount, formatPercent, formatTimestamp } from "./format.js";
import { formatJob, isJobPending, pollJob, renderJobFailure } from "./jobs.js";

export const ENGINE_DESCRIPTIONS = {
  mslbp: "fast, and the default",
  neural: "a neural network, for uncontrolled photos",
  "mslbp-paper": "multi-scale LBP as published",
  "1dlbp": "one-dimensional LBP as published",
};

export async function renderModelView(api, collection) {
  const { element: errorBanner, wrapHandler } = createErrorBanner();
  const summary = h("section.card.stack");
  const history = h("div.history");
  const jobResult = h("div.job-result", { "aria-live": "polite" });
  const engine = h(
    "select",
    null,
    Object.entries(ENGINE_DESCRIPTIONS).map(([name, description]) =>
      h("option", { value: name }, `${name}: ${description}`),
    ),
  );
  const forceCheckbox = h("input", { type: "checkbox" });

  async function refreshModels() {
    const models = await api.listModels();
    const renderStatistic = (label, value) => h("div", null, h("dt", null, label), h("dd", null, value));
    const { expected_fnir: expectedFnir = null, basis } = collection.calibration ?? {};
    engine.value = collection.engine;
    setChildren(
      summary,
      h("h2", null, `Model ${collection.model} is active`),
      h(
        "dl.statistics",
        null,
        renderStatistic("Engine", collection.engine),
        renderStatistic("People", collection.people.toLocaleString("en")),
        renderStatistic("Faces", collection.faces.toLocaleString("en")),
        renderStatistic("Threshold", collection.threshold?.toFixed(3) ?? "–"),
        renderStatistic("Target false positive rate (FPIR)", formatPercent(collection.target_fpir)),
        renderStatistic(
          "Expected false negative rate (FNIR)",
          expectedFnir === null ? "–" : formatPercent(expectedFnir),
        ),
      ),
      h("p", null, basis),
    );
    setChildren(
      history,
      renderTable(["Model", "Engine", "Fitted on", "Rank-1", "Created", "State"], models.map(renderRow)),
    );
  }

  function renderRow(model) {
    const openComparison = () =>
      openDialog(`Model ${model.id}`, h("div.stack", null, renderComparison(model.comparison, model.id)));
    const label = model.id < collection.model ? "Roll back" : "Activate";
    return [
      String(model.id),
      model.engine,
      model.fitted_faces ? formatCount(model.fitted_faces, "face") : "Starter",
      model.comparison ? renderButton(formatPercent(model.comparison.new.rank1), openComparison, "link") : "–",
      formatTimestamp(model.created_at),
      model.active
        ? h("span.tag.success", null, model.holds_erased ? "Active until refitted without erased faces" : "Active")
        : renderButton(
            label,
            wrapHandler(() => confirmActivation(model.id, label)),
          ),
    ];
  }

  async function confirmActivation(model, confirmLabel) {
    let job;
    const active = (await api.listModels()).find(({ active }) => active);
    const outcome = active.holds_erased ? "deleted, because it was fitted on a face that has been erased" : "retained";
    const body = h("p", null, `Searches continue during the switch. Model ${active.id} is then ${outcome}.`);
    const onConfirm = async () => (job = await api.activateModel(model));
    if (await confirmAction({ title: `Switch to model ${model}?`, body, confirmLabel, onConfirm })) await watchJob(job);
  }

  async function watchJob(job) {
    const completion = pollJob(api, job, jobResult);
    jobResult.scrollIntoView({ block: "nearest" });
    const finishedJob = await completion;
    collection = await api.getCollection();
    await refreshModels();
    showOutcome(finishedJob);
  }

  function showOutcome(job) {
    if (job.state === "failed") return setChildren(jobResult, renderJobFailure(job));
    const { kind, result } = job;
    const title = `Model ${result.model} ${result.activated ? "is now active" : "was saved, but not activated"}`;
    const details = kind === "retrain" && [
      h("p", null, result.reason),
      result.comparison && renderComparison(result.comparison, result.model),
    ];
    setChildren(
      jobResult,
      h(
        "section.card.stack",
        null,
        h("div", null, h(result.activated ? "h2.success" : "h2.warning", null, title), h("small", null, formatJob(job))),
        details,
      ),
    );
  }

  const retrainForm = h(
    "form.card.stack",
    {
      onsubmit: wrapHandler(async () =>
        watchJob(await api.retrainModel({ engine: engine.value, force: forceCheckbox.checked })),
      ),
    },
    h("h2", null, "Retrain"),
    renderField("Engine", engine, "A change of engine is activated regardless of the comparison."),
    h("label.check", null, forceCheckbox, "Activate the new model even if it scores lower"),
    h("button.primary", null, "Retrain"),
  );
  const [jobs] = await Promise.all([api.listJobs(), refreshModels()]);
  const latestJob = jobs.find((job) => job.kind !== "duplicates");
  if (latestJob && isJobPending(latestJob)) wrapHandler(() => watchJob(latestJob))();
  else if (latestJob) showOutcome(latestJob);
  return [
    renderHeading("Model", "Refit the model on this collection's faces. Searches and enrollments continue."),
    h(
      "div.stack",
      null,
      h("div.columns.even", null, summary, retrainForm),
      errorBanner,
      jobResult,
      h("section.card.stack", null, h("h2", null, "Retained models"), history),
    ),
  ];
}

function renderComparison(comparison, model) {
  const renderRow = (name, score) => [name, formatPercent(score.rank1), score.separation.toFixed(2)];
  const activeRows = comparison.active
    ? [renderRow(`Model ${comparison.active.model} (before)`, comparison.active)]
    : [];
  const augmentationNote = comparison.synthetic_probes
    ? `, ${comparison.synthetic_probes} of them augmented copies of a person's only photo`
    : "";
  return [
    renderTable(["Model", "Rank-1", "Separation"], [...activeRows, renderRow(`Model ${model} (new)`, comparison.new)]),
    h(
      "small",
      null,
      `Compared on ${formatCount(comparison.probes, "photo")} of ${formatCount(comparison.people, "person", "people")}${augmentationNote}. `,
      `Model ${model} was not fitted on them. ${describeActiveFit(comparison)}`,
      "Rank-1 is how often the correct person ranks first, and separation is by what margin. Higher is better for both.",
    ),
  ];
}

function describeActiveFit({ active, active_fitted_people: fittedCount }) {
  if (!active || fittedCount === null) return "";
  if (!fittedCount) return `Nor was model ${active.model}. `;
  return `Model ${active.model} was fitted on ${fittedCount} of these people, which favors it. `;
}
