// Sign-in, the header and hash routing. The URL contains only the view, never an API key or a person id.

import { createApiClient } from "./api.js";
import { renderChallengeView } from "./challenge.js";
import { confirmNewCollection } from "./collections.js";
import { renderCompareView } from "./compare.js";
import { createErrorBanner, h, renderButton, renderEmptyState, renderField, setChildren } from "./dom.js";
import { renderDuplicatesView } from "./duplicates.js";
import { renderEnrollView } from "./enroll.js";
import { renderEventsView } from "./events.js";
import { renderIdentifyView } from "./identify.js";
import { renderImportView } from "./import.js";
import { renderKeysView } from "./keys.js";
import { renderLiveView } from "./live.js";
import { renderModelView } from "./model.js";
import { renderPeopleView } from "./people.js";
import { renderSettingsView } from "./settings.js";
import { renderStreamsView } from "./streams.js";
import { renderWebhooksView } from "./webhooks.js";

const VIEWS = {
  identify: { label: "Identify", role: "identify", render: renderIdentifyView },
  live: { label: "Live", role: "identify", render: renderLiveView },
  compare: { label: "Compare", role: "identify", render: renderCompareView },
  liveness: { label: "Liveness", role: "identify", render: renderChallengeView },
  enroll: { label: "Enroll", role: "enrol", render: renderEnrollView },
  import: { label: "Import", role: "enrol", render: renderImportView },
  people: { label: "People", role: "enrol", render: renderPeopleView },
  events: { label: "Events", role: "enrol", render: renderEventsView },
  streams: { label: "Streams", role: "admin", render: renderStreamsView },
  webhooks: { label: "Webhooks", role: "admin", render: renderWebhooksView },
  duplicates: { label: "Duplicates", role: "admin", render: renderDuplicatesView },
  model: { label: "Model", role: "admin", render: renderModelView },
  settings: { label: "Settings", role: "admin", render: renderSettingsView },
  keys: { label: "Keys", role: "admin", needsUnscopedKey: true, render: renderKeysView },
};

const ENCRYPTION_NOTES = {
  off: "Encryption at rest is off. Set MIEN_ENCRYPTION_KEY to turn it on.",
  converting: "Encryption at rest is on. The existing data is still being converted.",
  on: "Encryption at rest is on.",
};

const header = document.querySelector("header");
const main = document.querySelector("main");
const collectionError = h("div.error-banner");
const renderLogo = () => h("img.logo", { src: "console/icon.svg", alt: "" });
const showLoading = () => setChildren(main, h("p.loading", null, "Loading…"));
let session = null; // Views keep in it the work that outlives them: `uploads` and `importRun`.
let viewController = new AbortController();

async function signIn(apiKey) {
  if (!/^[ -~]+$/.test(apiKey)) throw new Error("The API key must be printable ASCII. Paste it again.");
  const api = createApiClient({ apiKey });
  const [key, collections] = await Promise.all([api.getKey(), api.listCollections()]);
  session = {
    apiKey,
    keyId: key.id,
    role: key.role,
    scopedCollection: key.collection,
    selectCollection,
    onUnauthorized: signOut,
    onCollectionRead: ({ error }) => setChildren(collectionError, error),
  };
  sessionStorage.apiKey = apiKey; // Cleared when the tab closes.
  await selectCollection(sessionStorage.collection, collections);
}

/** `collections` is given if the list has changed. If none is named `name`, the default one is selected. */
function selectCollection(name, collections) {
  if (collections) session.collectionNames = collections.map((collection) => collection.name);
  const names = session.collectionNames;
  sessionStorage.collection = session.collection = [name, "default", ...names].find((each) => names.includes(each));
  return renderRoute();
}

function signOut(error) {
  if (session) session.isClosed = true;
  session = null;
  sessionStorage.clear();
  setChildren(document.getElementById("notices"));
  showSignIn(error);
}

function teardownView() {
  viewController.abort();
  viewController = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function showSignIn(error) {
  teardownView();
  const { element, wrapHandler, showError } = createErrorBanner();
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const hint = ["On the server, ", h("code", null, "mien keys first"), " prints the first one."];
  document.title = "Mien";
  setChildren(header);
  setChildren(
    main,
    h(
      "form.card.stack.sign-in",
      { onsubmit: wrapHandler(() => signIn(input.value.trim())) },
      renderLogo(),
      h("h1", null, "Sign in to Mien"),
      renderField("API key", input, hint),
      element,
      h("button.primary", null, "Sign in"),
      h("a", { href: "docs" }, "API reference"),
    ),
  );
  if (error) showError(error);
  input.focus();
}

async function renderRoute() {
  if (!session) return;
  teardownView();
  const api = createApiClient({ ...session, signal: viewController.signal });
  const allowedViews = Object.keys(VIEWS).filter(
    (name) => api.hasRole(VIEWS[name].role) && !(VIEWS[name].needsUnscopedKey && session.scopedCollection),
  );
  const currentView = allowedViews.find((name) => location.hash === `#${name}`) ?? allowedViews[0];
  const renderTab = (name) =>
    h("a", { href: `#${name}`, "aria-current": name === currentView && "page" }, VIEWS[name].label);
  document.title = `${VIEWS[currentView].label} · Mien`;
  setChildren(
    header,
    h("span.brand", null, renderLogo(), h("span", null, "Mien")),
    h("nav", { "aria-label": "Views" }, allowedViews.map(renderTab)),
    h(
      "div.account",
      null,
      renderCollectionPicker(api),
      renderButton("Sign out", () => signOut(), "subtle"),
    ),
  );
  showLoading();
  if (!document.activeElement.matches("header select")) main.focus({ preventScroll: true });
  try {
    const [collection, encryption] = await Promise.all([
      api.getCollection(),
      api.hasRole("admin") && api.getEncryption(),
    ]);
    const view = await VIEWS[currentView].render(api, collection, session);
    const footer = encryption && h("footer", null, h("small", null, ENCRYPTION_NOTES[encryption.status]));
    if (!api.signal.aborted) setChildren(main, collectionError, view, footer);
  } catch (error) {
    if (!api.signal.aborted)
      setChildren(
        main,
        renderEmptyState("This view did not load", error.message, renderButton("Try again", renderRoute)),
      );
  }
}

function renderCollectionPicker(api) {
  const options = session.collectionNames.map((name) => h("option", { selected: name === session.collection }, name));
  const addButtonProperties = {
    type: "button",
    title: "New collection",
    "aria-label": "New collection",
    onclick: () => confirmNewCollection(api, session),
  };
  return [
    h("select", { "aria-label": "Collection", onchange: ({ target }) => selectCollection(target.value) }, options),
    api.hasRole("admin") && !session.scopedCollection && h("button", addButtonProperties, "+"),
  ];
}

addEventListener("hashchange", renderRoute);
// By default, a file dropped outside the drop zone replaces the page.
for (const eventType of ["dragover", "drop"]) addEventListener(eventType, (event) => event.preventDefault());

if (sessionStorage.apiKey) {
  showLoading();
  signIn(sessionStorage.apiKey).catch(showSignIn);
} else showSignIn();
