// The grid, the filters and the theme.

const CHARTS_PER_PAGE = 6;
// Beyond this, cells keep their signs and numbers and drop their words.
const MOST_WORDY_COLUMNS = 7;
const FILTERS = ["text", "backend", "dtype", "standing"];
const STANDINGS = Object.keys(run.standings);
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const tensors = (parts, standing) => sum(parts.map((part) => part.counts[standing] ?? 0));
const mostSevere = (parts) => STANDINGS.find((standing) => tensors(parts, standing));
const place = (op, column) => JSON.stringify([op, column]);

/** Return what the filters leave. Text is an op's name, part of one, or else part of a finding. */
function selection() {
  const [typed, backend, dtype, standing] = FILTERS.map((id) => byId(id).value);
  const text = typed.trim().toLowerCase();
  const has = (words) => words.toLowerCase().includes(text);
  const columns = run.columns.filter((column) => !backend || column.backend === backend);
  const inDtype = run.entries.filter((entry) => !dtype || entry.dtypes.includes(dtype));
  const entries = inDtype.filter(
    (e) =>
      (!backend || e.backend === backend) &&
      (!standing || e.standing === standing) &&
      [e.headline, e.verdict, e.message, e.cause, e.setting].some(has),
  );
  const found = new Set(entries.flatMap((e) => e.columns.map((column) => place(e.op, column))));
  const rows = new Map();
  for (const cell of run.cells) {
    const column = columns.find(({ name }) => name === cell.column);
    const parts = cell.parts.filter((part) => !dtype || part.dtype === dtype);
    if (!column || !parts.length) continue;
    const matches =
      found.has(place(cell.op, cell.column)) ||
      (has(cell.op) && (!standing || tensors(parts, standing) > 0));
    if (!rows.has(cell.op)) rows.set(cell.op, new Map());
    rows.get(cell.op).set(column, { cell, parts, matches });
  }
  for (const [op, row] of rows) if (![...row.values()].some((at) => at.matches)) rows.delete(op);
  return { rows, columns, entries, inDtype, dtype, standing };
}

function gridCell({ cell, parts, matches }, column, chosen) {
  const standing = tensors(parts, chosen.standing) ? chosen.standing : mostSevere(parts);
  const [n, refused] = [tensors(parts, standing), tensors(parts, "unsupported")];
  const judged = sum(STANDINGS.map((s) => tensors(parts, s))) - refused;
  const composed = sum(parts.map((part) => part.composed));
  const { counted } = run.standings[standing];
  const extent = `of ${number(standing === "unsupported" ? judged + refused : judged)}`;
  const note = composed
    ? `${composed < judged ? "part " : ""}composed`
    : refused && standing !== "unsupported" && `${number(refused)} refused`;
  const figure = `${number(n)} ${counted} ${extent}`;
  const label = `${cell.op} on ${column.name}: ${[figure, note].filter(Boolean).join(", ")}`;
  const button = el(
    `button.${standing}.${matches && column.decides ? "" : "aside"}`,
    { type: "button", tabindex: -1, "aria-haspopup": "dialog", "aria-label": label, title: label },
    signed(standing, number(n)),
    el("span.word", ` ${counted}`),
    el("small", el("span", extent), note && [" ", el("span.word", note)]),
  );
  button.classList.toggle("composed", composed > 0);
  button.onclick = () => {
    const here = (entry) => entry.op === cell.op && entry.columns.includes(column.name);
    showCell(cell, column, chosen.inDtype.filter(here));
  };
  return button;
}

/** The ops with the most severe deciding results come first. */
function drawGrid(chosen) {
  const rank = (row) => {
    const parts = [...row].flatMap(([column, at]) => (column.decides ? at.parts : []));
    return STANDINGS.indexOf(mostSevere(parts) ?? "unsupported");
  };
  const headings = chosen.columns.map(({ name, version, decides }) =>
    el("th", { scope: "col" }, name, el("small", version), !decides && el("small", "does not decide")),
  );
  const rows = [...chosen.rows]
    .map(([op, row]) => ({ op, row, rank: rank(row) }))
    .sort((a, b) => a.rank - b.rank || a.op.localeCompare(b.op, "en", { numeric: true }))
    .map(({ op, row }) => {
      const content = (column) =>
        row.has(column) ? gridCell(row.get(column), column, chosen) : el("span.absent", "not run");
      const cells = chosen.columns.map((column) => el("td", content(column)));
      return el("tr", el("th", { scope: "row", title: op }, op), cells);
    });
  byId("grid").classList.toggle("compact", headings.length > MOST_WORDY_COLUMNS);
  byId("grid").replaceChildren(el("thead", el("tr", el("th", "Op"), headings)), el("tbody", rows));
  byId("grid").querySelector("button")?.setAttribute("tabindex", 0);
}

/** The grid is one stop for Tab, and the arrow keys move within it. */
function navigateGrid(grid) {
  grid.addEventListener("focusin", ({ target }) => {
    grid.querySelector("[tabindex='0']").tabIndex = -1;
    target.tabIndex = 0;
  });
  grid.onkeydown = (event) => {
    if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [down, right] = ARROWS[event.key];
    let cell = event.target.closest("td");
    do cell = grid.rows[cell.parentNode.rowIndex + down]?.cells[cell.cellIndex + right];
    while (cell && !cell.querySelector("button"));
    cell?.querySelector("button").focus();
  };
}

/** Say when the grid is cut off, since many systems show no scroll bar. */
function watchOverflow(grid, hint) {
  const frame = grid.parentNode;
  const observer = new ResizeObserver(() => {
    const columns = frame.scrollWidth > frame.clientWidth && "sideways for more backends";
    const rows = frame.scrollHeight > frame.clientHeight && "down for more ops";
    const ways = [columns, rows].filter(Boolean).join(" and ");
    hint.textContent = ways && `Scroll the grid ${ways}.`;
  });
  observer.observe(grid);
  observer.observe(frame);
}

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

function draw() {
  const chosen = selection();
  const { rows, columns, entries, dtype } = chosen;
  const filtered = FILTERS.some((id) => byId(id).value);
  const share = (n, total, noun) => (filtered ? `${number(n)} of ` : "") + count(total, noun);
  const ops = new Set(run.cells.map((cell) => cell.op)).size;
  byId("shown").textContent =
    `${share(rows.size, ops, "op")}, ${share(entries.length, run.entries.length, "finding")}`;
  byId("clear").hidden = !filtered;
  byId("nothing").hidden = rows.size > 0;
  byId("views").hidden = !rows.size;
  drawGrid(chosen);
  const none = run.entries.length ? "No finding matches these filters." : "No findings.";
  const urgent = entries[0]?.standing === "failure" && entries[0].decides;
  byId("entries").replaceChildren(entries.length ? findingList(entries, urgent) : el("p.empty", none));
  const agreements = run.agreements.filter((a) => rows.has(a.op) && (!dtype || a.dtype === dtype));
  byId("matrix").replaceChildren(matrix(agreements, columns));
  drawTimings(chosen);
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
// A click on the backdrop counts as one on the dialog, left of its edge.
byId("cell").onclick = ({ target, offsetX }) => {
  if (target === byId("cell") && offsetX < 0) target.close();
};
showModels();
if (run.cells.length) {
  byId("filters").oninput = draw;
  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("clear").onclick = () => {
    byId("filters").reset();
    byId("text").focus();
    draw();
  };
  for (const link of document.querySelectorAll("#changes a[data-op]")) {
    link.onclick = () => {
      byId("filters").reset();
      byId("text").value = link.dataset.op;
      draw();
    };
  }
  navigateGrid(byId("grid"));
  watchOverflow(byId("grid"), byId("overflow"));
  draw();
}
