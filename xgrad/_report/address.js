// The page's address holds its whole view, so that it can be reloaded, sent and gone back to.
// Its keys are the filters, an open panel, a `finding`, and a section to be `at`.

const FILTERS = ["text", "backend", "dtype", "standing", "verdict"];
const PANEL = ["op", "column", "other", "model", "layer"];

/** A plain fragment, such as #timings, names a section. */
function parseAddress(hash) {
  const text = hash.slice(1);
  return Object.fromEntries(new URLSearchParams(text.includes("=") ? text : { at: text }));
}

const address = () => parseAddress(location.hash);
const only = (view, keys) => Object.fromEntries(keys.map((key) => [key, view[key] ?? ""]));
const hasPanel = (view) => PANEL.some((key) => view[key]);
const hashOf = (view) => `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
const urlOf = (view) => location.href.split("#")[0] + hashOf(view).replace(/^#$/, "");
/** Return a view that keeps the present filters. */
const filteredView = (view) => ({ ...only(address(), FILTERS), ...view });

/** Change the address, and add nothing to the history. */
function amend(changes) {
  history.replaceState(history.state, "", urlOf({ ...address(), ...changes }));
}

/** Go to another view. `panels` counts the steps back to the page under the panels, if there is one. */
function visit(view) {
  const before = history.state?.panels;
  const panels = hasPanel(address()) ? before && before + 1 : 1;
  history.pushState(hasPanel(view) ? { panels } : null, "", urlOf(view));
  showAddress({ scroll: true });
}

/** Fill the panel at the side, and open it. */
function showPanel(title, sections) {
  const focused = document.activeElement.id;
  byId("panel-title").replaceChildren(el("span", title));
  byId("panel-body").replaceChildren(...sections.filter(Boolean));
  if (byId("panel").open) (byId(focused) ?? byId("close")).focus();
  else byId("panel").showModal();
  byId("panel").scrollTop = 0;
}

function followAddress() {
  const panel = byId("panel");
  // A click on the backdrop counts as one on the dialog, left of its edge.
  panel.onclick = ({ target, offsetX }) => {
    if (target === panel && offsetX < 0) panel.close();
  };
  panel.onclose = () => {
    if (panel.open || !hasPanel(address())) return;
    if (!document.activeElement.closest("main")) focusCell(address());
    if (history.state?.panels) history.go(-history.state.panels);
    else amend(only({}, [...PANEL, "finding"]));
  };
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const view = parseAddress(link.hash);
    visit(link.hash.includes("=") ? view : filteredView(view));
  });
  // The browser restores the place of a view that was seen before.
  addEventListener("popstate", () => showAddress({ scroll: false }));
  addEventListener("hashchange", () => showAddress({ scroll: true }));
  showAddress({ scroll: true });
}

/** Open whatever hides a node, and bring it into view. */
function reveal(node) {
  for (let holder = node.closest("details"); holder; holder = holder.parentNode.closest("details")) {
    holder.open = true;
  }
  node.scrollIntoView();
}
