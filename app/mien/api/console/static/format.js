// Formatting of numbers and dates.

export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
export const formatTimestamp = (timestamp) =>
  new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const formatPercent = (fraction) => `${+(100 * fraction).toPrecision(3)}%`;
export const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));
