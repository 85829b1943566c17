import { createErrorBanner, h, renderButton, renderField } from "./dom.js";

/** Open a modal dialog. Its `closed` promise resolves to its `returnValue`. */
export function openDialog(title, ...content) {
  const titleElement = h("h2", null, title);
  const closeButton = h(
    "button.subtle.close",
    { type: "button", "aria-label": "Close", onclick: () => dialog.close() },
    "×",
  );
  const dialog = h(
    "dialog",
    { "aria-label": titleElement.textContent },
    h("div.title", null, titleElement, closeButton),
    content,
  );
  dialog.closed = new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      // The control that opened the dialog has been removed.
      if (document.activeElement === document.body)
        [...document.querySelectorAll("main, dialog[open] .close")].at(-1).focus({ preventScroll: true });
      resolve(dialog.returnValue);
    };
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Resolves to whether `onConfirm` succeeded. The dialog stays open if `onConfirm` throws or returns false.
 * A request that has been sent cannot be canceled, so the result waits for it even if the dialog is closed.
 */
export async function confirmAction({ title, body, confirmLabel, isDestructive = false, onConfirm }) {
  const { element, wrapHandler } = createErrorBanner();
  const cancelButton = renderButton("Cancel", () => dialog.close());
  let isDone = false;
  let submission = null;

  async function submitAction() {
    setBusy(true);
    try {
      isDone = (await onConfirm()) !== false;
    } finally {
      setBusy(false);
    }
    if (isDone) dialog.close();
  }

  function setBusy(isBusy) {
    cancelButton.disabled = dialog.querySelector(".close").disabled = isBusy;
    dialog.oncancel = isBusy ? (event) => event.preventDefault() : null;
  }

  const actions = h(
    "div.actions",
    null,
    cancelButton,
    h(isDestructive ? "button.danger" : "button.primary", null, confirmLabel),
  );
  const onsubmit = wrapHandler(() => (submission = submitAction()));
  const dialog = openDialog(title, h("form.stack", { onsubmit }, body, element, actions));
  (dialog.querySelector("input") ?? cancelButton).focus();
  await dialog.closed;
  await submission?.catch(() => {}); // `wrapHandler` has shown the error.
  return isDone;
}

export function openSecretDialog(title, label, secret) {
  const input = h("input", { readOnly: true, value: secret });
  openDialog(title, renderField(label, input, "Copy it now. It cannot be shown again."));
  input.select();
}
