// DOM construction. Strings become text nodes and are never parsed as HTML, which prevents XSS through a person id.

const TOAST_DURATION_MS = 5000;

/** Hyperscript: `h("button.primary", {onclick}, "Save")`. Hyphenated names set attributes, and others properties. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  return setChildren(element, ...children);
}

/** Nested arrays are flattened, and falsy children are omitted. The keyboard focus stays within `element`. */
export function setChildren(element, ...children) {
  const focused = document.activeElement;
  const hadFocus = element !== focused && element.contains(focused);
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (hadFocus) restoreFocus(element, focused);
  return element;
}

/** Focus the control that has replaced `control`, or else `container`. */
function restoreFocus(container, control) {
  const getName = (element) => element.getAttribute("aria-label") ?? element.textContent;
  const matches = [...container.querySelectorAll(control.tagName)].filter((each) => getName(each) === getName(control));
  // Among several, such as each row's Remove, a repeated key press would act on another item.
  const replacement = control.isConnected ? control : matches.length === 1 && matches[0];
  if (!replacement) container.tabIndex = -1;
  (replacement || container).focus({ preventScroll: true });
}

export const renderId = (personId) => h("bdi.id", null, personId);
export const renderButton = (label, onclick, variant) =>
  h(variant ? `button.${variant}` : "button", { type: "button", onclick }, label);
export const renderField = (label, input, hint) =>
  h("div.field", null, h("label", null, h("span", null, label), input), hint && h("small", null, hint));
export const renderHeading = (title, subtitle, ...actions) =>
  h("div.heading", null, h("div", null, h("h1", null, title), h("p", null, subtitle)), actions);
export const renderEmptyState = (title, text, action) =>
  h("div.empty-state", null, h("h2", null, title), h("p", null, text), action);
export const renderViewLink = (label, view) => h("a.button.primary", { href: `#${view}` }, label);

/** `labelsByValue` is an object, or a list of [value, label] pairs. */
export function renderOptions(labelsByValue) {
  const entries = Array.isArray(labelsByValue) ? labelsByValue : Object.entries(labelsByValue);
  return entries.map(([value, label]) => h("option", { value }, label));
}

export function renderTable(columnTitles, rows) {
  const headerCells = columnTitles.map((title) => h("th", { scope: "col" }, title));
  const renderCell = (content) => h("td", null, content);
  const bodyRows = rows.map((row) => h("tr", null, row.map(renderCell)));
  const table = h("table", null, h("thead", null, h("tr", null, headerCells)), h("tbody", null, bodyRows));
  return h("div.scroll", null, table);
}

/** `wrapHandler(handler)` returns an event handler that shows errors in `element`, and ignores events while it runs. */
export function createErrorBanner() {
  const element = h("div.error-banner", { role: "alert" });
  const clearError = () => setChildren(element);
  const showError = (error) => {
    if (error.name === "AbortError" || element.textContent === error.message) return;
    setChildren(element, error.message);
    element.closest("form")?.addEventListener("input", clearError, { once: true });
    revealMessage(element, error.message);
  };
  const wrapHandler = (handler) => {
    let isBusy = false;
    return async (event) => {
      event?.preventDefault();
      if (isBusy) return;
      // Not `disabled`, which would remove the keyboard focus.
      const control = event?.submitter ?? event?.currentTarget;
      isBusy = true;
      control?.setAttribute("aria-busy", true);
      clearError();
      try {
        await handler(event);
      } catch (error) {
        showError(error);
      }
      control?.removeAttribute("aria-busy");
      isBusy = false;
    };
  };
  return { element, showError, clearError, wrapHandler };
}

/** Scroll to `element`. If the user has left its view, show `message` as a notice instead. */
export function revealMessage(element, ...message) {
  if (element.isConnected) element.scrollIntoView({ block: "nearest" });
  else showNotice(...message);
}

/** Unlike a toast, a notice stays until it is dismissed. */
export function showNotice(...message) {
  const dismissButton = renderButton("Dismiss", () => notice.remove(), "subtle");
  const notice = h("div.notice", null, h("div", null, message), dismissButton);
  document.getElementById("notices").append(notice);
}

let toastTimer;

export function showToast(...message) {
  const element = setChildren(document.getElementById("toast"), ...message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setChildren(element), TOAST_DURATION_MS);
}
