import {
  createErrorBanner,
  h,
  renderButton,
  renderEmptyState,
  renderHeading,
  renderId,
  renderViewLink,
  setChildren,
} from "./dom.js";
import { debounceHandler, renderCrop } from "./faces.js";
import { formatCount } from "./format.js";
import { openPersonDialog } from "./person.js";

const PAGE_SIZE = 42; // The browser holds only one page, regardless of the collection's size.

export async function renderPeopleView(api, collection) {
  const errorBanner = createErrorBanner();
  const totals = h("span");
  const results = h("div.stack");
  const searchInput = h("input.search", { type: "search", placeholder: "Search by id", "aria-label": "Search by id" });
  let cursorStack = [null]; // The cursors of the pages up to this one.
  let latestRequest = null;

  async function loadPage(cursors) {
    const request = (latestRequest = {});
    const page = await api.listPeople(searchInput.value.trim(), PAGE_SIZE, cursors.at(-1));
    if (request !== latestRequest) return;
    if (!page.items.length && cursors.length > 1) return loadPage(cursors.slice(0, -1));
    cursorStack = cursors;
    errorBanner.clearError();
    setChildren(
      totals,
      `${formatCount(collection.people, "person", "people")}, ${formatCount(collection.faces, "face")}`,
    );
    setChildren(
      results,
      page.items.length
        ? [h("ul.people", null, page.items.map(renderPersonTile)), renderPagination(page.next_cursor)]
        : renderNoResults(),
    );
  }

  function renderPagination(nextCursor) {
    const renderPageButton = (label, cursors, isEnabled) => {
      const changePage = errorBanner.wrapHandler(async () => {
        await loadPage(cursors);
        results.querySelector("button")?.focus();
      });
      return h("button", { onclick: changePage, disabled: !isEnabled }, label);
    };
    const buttons = [
      renderPageButton("Previous", cursorStack.slice(0, -1), cursorStack.length > 1),
      `Page ${cursorStack.length}`,
      renderPageButton("Next", [...cursorStack, nextCursor], nextCursor),
    ];
    return (nextCursor || cursorStack.length > 1) && h("div.pagination", null, buttons);
  }

  /** A search follows a person who has been renamed to `newId`. */
  async function refreshPage(newId) {
    const isSearchStale = newId && searchInput.value.trim();
    if (isSearchStale) searchInput.value = newId;
    collection = await api.getCollection();
    await loadPage(isSearchStale ? [null] : cursorStack);
  }

  function renderPersonTile({ person, faces, first_face_id }) {
    const content = [renderCrop(api, first_face_id), renderId(person), h("small", null, formatCount(faces, "face"))];
    const onChange = (newId) => refreshPage(newId).catch(errorBanner.showError);
    return h("li", null, renderButton(content, () => openPersonDialog(api, person, onChange), "tile"));
  }

  function renderNoResults() {
    if (searchInput.value.trim())
      return renderEmptyState("No id contains that", "The search matches ids, and is case-insensitive.");
    const importHint = ["Enroll one person, or ", h("a", { href: "#import" }, "import"), " a ZIP archive of many."];
    return renderEmptyState("Nobody is enrolled yet", importHint, renderViewLink("Enroll someone", "enroll"));
  }

  searchInput.oninput = debounceHandler(() => loadPage([null]).catch(errorBanner.showError));
  await loadPage(cursorStack);
  return [renderHeading("People", totals, searchInput), errorBanner.element, results];
}
