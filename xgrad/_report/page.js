// Drawing the view that the address names, and the theme.

const CHARTS_PER_PAGE = 6;
// The filters as they were last drawn, and what they left.
let [drawn, chosen] = [null, null];

function drawTimings({ rows, columns, dtype }) {
  const names = columns.map((column) => column.name);
  const timed = run.charts
    .map((chart) => ({ ...chart, bars: chart.bars.filter((b) => names.includes(b.column)) }))
    .filter((chart) => rows.has(chart.op) && chart.bars.length);
  const shown = dtype || timed[0]?.dtype;
  const charts = timed.filter((chart) => chart.dtype === shown || (chart.alone && !dtype));
  const others = !dtype && charts.length < timed.length;
  byId("timed").textContent = others ? "The dtype filter shows the other dtypes." : "";
  byId("charts").replaceChildren(
    charts.length
      ? paged(el("div.charts"), charts, timingChart, CHARTS_PER_PAGE)
      : el("p.empty", "Nothing was timed."),
  );
}

function draw(view) {
  [drawn, chosen] = [hashOf(only(view, FILTERS)), selection(view)];
  const filtered = FILTERS.some((id) => view[id]);
  const ops = count(OPS.size, run.is_class ? "layer" : "op");
  byId("shown").textContent = filtered ? `${number(chosen.rows.size)} of ${ops}` : ops;
  byId("clear").hidden = !filtered;
  const typed = [...chosen.rows.keys()].map((op) => typedCase(chosen.text, op)).find(Boolean);
  byId("about-case").textContent = typed
    ? `Only the findings of case ${typed} are listed, and their cells are coloured. A cell still counts all its cases.`
    : "";
  byId("nothing").hidden = chosen.rows.size > 0;
  byId("views").hidden = !chosen.rows.size;
  drawFindings(chosen, view.finding);
  if (run.is_class) return;
  drawGrid(chosen);
  byId("unsupported").hidden = !chosen.refusals.length;
  byId("refusals").replaceChildren(reasonList(chosen.refusals, true));
  byId("matrix").replaceChildren(matrix(chosen));
  drawTimings(chosen);
}

/** Set the filters from a view. Return what it names that this run lacks, as an older link may. */
function showFilters(view) {
  const lacking = [];
  for (const id of FILTERS) {
    byId(id).value = view[id] ?? "";
    if (byId(id).selectedIndex !== -1) continue;
    lacking.push(`the filter "${view[id]}"`);
    byId(id).value = view[id] = "";
    amend({ [id]: "" });
  }
  if (hashOf(only(view, FILTERS)) !== drawn) draw(view);
  return lacking;
}

/** Return the node of a view's finding. The list is drawn again if it has not got that far. */
function findingNode(view) {
  const holder = byId(hasPanel(view) ? "panel" : "entries");
  const node = () => [...holder.querySelectorAll(".entry")].find((one) => one.dataset.finding === view.finding);
  if (!node() && !hasPanel(view)) drawFindings(chosen, view.finding);
  return node();
}

function showAddress({ scroll }) {
  const view = address();
  const lacking = run.cells.length ? showFilters(view) : [];
  const [noun, show] = view.model ? ["layer", showLayer] : view.other ? ["pair", showPair] : ["cell", showCell];
  if (!hasPanel(view) || !((chosen || view.model) && show(view, chosen))) {
    if (hasPanel(view)) {
      lacking.push(`the ${noun}`);
      amend(only({}, PANEL));
    }
    byId("panel").close();
  }
  const selected = view.finding && chosen && findingNode(address());
  const exists = run.entries.some(({ id }) => id === view.finding);
  if (view.finding && !exists) lacking.push("the finding");
  const problems = [
    lacking.length && `This report lacks ${listed(lacking)} that the address names.`,
    exists && !selected && "The filters hide the finding that the address names.",
  ].filter(Boolean);
  byId("stale").textContent = problems.join(" ");
  if (selected) selected.open = true;
  const target = problems.length ? byId("stale") : selected || byId(view.at);
  if (scroll && target) reveal(target);
}

function followFilters(form) {
  const apply = () => {
    amend({ ...Object.fromEntries(FILTERS.map((id) => [id, byId(id).value])), finding: "", at: "" });
    showAddress({ scroll: false });
  };
  form.oninput = apply;
  form.onsubmit = (event) => event.preventDefault();
  byId("clear").onclick = () => {
    form.reset();
    byId("text").focus();
    apply();
  };
}

function followTheme(button) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const set = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    button.setAttribute("aria-pressed", dark);
  };
  system.onchange = () => set(system.matches);
  button.onclick = () => set(document.documentElement.dataset.theme !== "dark");
  set(system.matches);
}

followTheme(byId("theme"));
drawModels();
for (const text of document.querySelectorAll(".statements code, .hint > div")) text.after(copyButton(text));
for (const frame of document.querySelectorAll(".wide, .frame")) frame.before(overflowNote(frame));
if (byId("filters")) followFilters(byId("filters"));
if (byId("grid")) navigateGrid(byId("grid"));
followAddress();
