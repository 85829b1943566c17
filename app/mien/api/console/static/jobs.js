import { h, setChildren } from "./dom.js";
import { formatTimestamp } from "./format.js";

const POLL_INTERVAL_MS = 400;
const JOB_NAMES = { retrain: "Retraining", activate: "Model switch", duplicates: "Duplicate search" };

export const isJobPending = (job) => job.state === "queued" || job.state === "running";
export const formatJob = (job) => `${JOB_NAMES[job.kind]} of ${formatTimestamp(job.created_at)}`;
export const renderJobFailure = (job) =>
  h("div.error-banner", { role: "alert" }, `${formatJob(job)} failed. ${job.error}`);

/** Show a job's progress in `container`. Resolves to the job once it has succeeded or failed. */
export async function pollJob(api, job, container) {
  const progressBar = h("progress", { max: 1, "aria-label": "Progress" });
  const stepLabel = h("span");
  setChildren(
    container,
    h(
      "div.card.stack",
      null,
      h("h2", null, JOB_NAMES[job.kind]),
      stepLabel,
      progressBar,
      h("small", null, "You can leave this page: the job keeps running."),
    ),
  );
  try {
    while (isJobPending(job)) {
      const stepName = job.step || job.state;
      progressBar.value = job.progress;
      setChildren(stepLabel, `${stepName[0].toUpperCase()}${stepName.slice(1)}… ${Math.round(100 * job.progress)}%`);
      await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
      job = await api.getJob(job.id).catch((error) => {
        if (error.code !== "unavailable") throw error;
        return { ...job, step: "waiting for the service" }; // Jobs persist across a restart.
      });
    }
  } finally {
    setChildren(container);
  }
  return job;
}
