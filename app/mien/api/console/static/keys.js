import { confirmAction, openSecretDialog } from "./dialogs.js";
import {
  createErrorBanner,
  h,
  renderButton,
  renderEmptyState,
  renderField,
  renderHeading,
  renderId,
  renderOptions,
  renderTable,
  setChildren,
} from "./dom.js";

const ROLE_LABELS = {
  identify: "identify: search and verify",
  enrol: "enroll: also add, read and erase people",
  admin: "admin: everything",
};

export async function renderKeysView(api, collection, session) {
  const { element: errorBanner, wrapHandler } = createErrorBanner();
  const results = h("div.wrapped");

  async function loadKeys() {
    const keys = (await api.listKeys()).toSorted((first, second) => first.revoked - second.revoked);
    setChildren(
      results,
      keys.length
        ? renderTable(["Key", "Access", "State"], keys.map(buildRow))
        : renderEmptyState("No keys yet", "Give each program and each operator a key with the lowest role that suffices."),
    );
  }

  function buildRow(key) {
    const { id, name, role, collection, revoked } = key;
    const onclick = wrapHandler(() => confirmRevocation(key));
    return [
      [renderId(name), h("small", null, ` #${id}`, id === session.keyId && ", your key")],
      `${ROLE_LABELS[role].split(":")[0]} in ${collection ?? "all collections"}`,
      revoked ? "Revoked" : h("button", { onclick, "aria-label": `Revoke key ${id}` }, "Revoke"),
    ];
  }

  async function confirmRevocation({ id, name }) {
    const body = [
      h("p", null, "Requests with this key are refused from now on. This cannot be undone."),
      id === session.keyId && h("p.warning", null, "You are signed in with it, so you will be signed out."),
    ];
    const title = ["Revoke ", renderId(name || `key ${id}`), "?"];
    await confirmAction({ title, body, confirmLabel: "Revoke", isDestructive: true, onConfirm: () => api.revokeKey(id) });
    await loadKeys();
  }

  async function confirmCreation() {
    const name = h("input", { required: true, maxLength: 200, placeholder: "front door" });
    const role = h("select", null, renderOptions(ROLE_LABELS));
    const scopes = [...session.collectionNames.map((each) => [each, each]), ["", "All collections"]];
    const scope = h("select", null, renderOptions(scopes));
    scope.value = collection.name;
    const body = [
      renderField("Name", name, "The audit log shows it."),
      renderField("Role", role),
      renderField("Scope", scope, "Only an admin key for all collections can manage keys and collections."),
    ];
    let secret;
    const onConfirm = async () => {
      ({ key: secret } = await api.createKey({ name: name.value, role: role.value, collection: scope.value || null }));
    };
    if (!(await confirmAction({ title: "New API key", body, confirmLabel: "Create", onConfirm }))) return;
    openSecretDialog("API key created", "Secret", secret);
    await loadKeys();
  }

  await loadKeys();
  const subtitle = "The initial admin key is not listed: it is set on the server.";
  const heading = renderHeading("Keys", subtitle, renderButton("New key", wrapHandler(confirmCreation), "primary"));
  return [heading, h("div.stack", null, errorBanner, results)];
}
