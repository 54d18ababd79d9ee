// The grid of ops and backends, and all there is to say about one of its cells.

// Beyond this, cells keep their signs and numbers and drop their words.
const MOST_WORDY_COLUMNS = 7;
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const REASONS_PER_PAGE = 8;

function gridCell({ cell, parts, matches, shows }, column, chosen) {
  const verdict = tensors(parts, shows, chosen.verdict) ? chosen.verdict : "";
  const standing = (tensors(parts, shows, verdict) && shows) || mostSevere(parts, verdict);
  const [n, total, refused] = [tensors(parts, standing, verdict), tensors(parts), tensors(parts, "unsupported")];
  const composed = sum(parts.map((part) => part.composed));
  const counted = verdict || run.standings[standing].counted;
  const unsupported = refused && standing !== "unsupported";
  const note = composed && `${composed < total - refused ? "partly " : ""}composed`;
  const figure = `${number(n)} ${counted} of ${count(total, "tensor")}`;
  const said = [figure, unsupported && `${number(refused)} unsupported`, note].filter(Boolean);
  const label = `${cell.op} on ${column.name}: ${said.join(", ")}`;
  const button = el(
    `button.${standing}.${matches && column.decides ? "" : "aside"}`,
    { type: "button", tabindex: -1, "aria-haspopup": "dialog", "aria-label": label, title: label, "data-place": place(cell.op, column.name) },
    el("span", signed(standing, number(n)), el("span.word", ` ${counted}`)),
    el("small", `of ${number(total)}`, el("span.word", total === 1 ? " tensor" : " tensors")),
    unsupported && el("small", signed("unsupported", number(refused)), el("span.word", " unsupported")),
    note && el("small.word", note),
  );
  button.classList.toggle("composed", composed > 0);
  button.onclick = () => visit(filteredView({ op: cell.op, column: column.name }));
  return button;
}

/** The ops with the most severe results that count come first. */
function drawGrid(chosen) {
  const rank = (row) => {
    const parts = [...row].flatMap(([column, at]) => (column.decides ? at.parts : []));
    return STANDINGS.indexOf(mostSevere(parts) ?? "unsupported");
  };
  const headings = chosen.columns.map(({ name, version, role }) =>
    el("th", { scope: "col" }, name, el("small", version), role && el("small", role)),
  );
  const rows = [...chosen.rows]
    .map(([op, row]) => ({ op, row, rank: rank(row) }))
    .sort((a, b) => a.rank - b.rank || a.op.localeCompare(b.op, "en", { numeric: true }))
    .map(({ op, row }) => {
      const content = (column) =>
        row.has(column) ? gridCell(row.get(column), column, chosen) : el("span.absent", "not run");
      const cells = chosen.columns.map((column) => el("td", content(column)));
      return el("tr", el("th", { scope: "row" }, op), cells);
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

/** A panel that its address opened has no button that the focus could return to by itself. */
function focusCell({ op, column }) {
  const buttons = [...document.querySelectorAll("#grid button")];
  buttons.find((button) => button.dataset.place === place(op, column))?.focus();
}

function partsTable(parts) {
  const present = STANDINGS.filter((standing) => tensors(parts, standing));
  const composed = parts.some((part) => part.composed);
  const titles = [
    "dtype",
    "cases",
    ...present.map((standing) => `tensors ${run.standings[standing].counted}`),
    composed && "tensors composed",
    "worst error over budget",
    "typical error/best",
    "typical resolution",
  ];
  const row = (part) => {
    const figures = [
      number(part.cases),
      ...present.map((standing) => number(tensors([part], standing))),
      composed && number(part.composed),
      part.excess,
      part.error_ratio,
      part.resolution,
    ];
    return el("tr", el("th", { scope: "row" }, part.dtype), figures.map((f) => f && el("td", f)));
  };
  const table = el("table.plain.figures", el("tr", titles.map((t) => t && el("th", t))), parts.map(row));
  return scrolling("div.card.wide", "Tensors by dtype", table);
}

/** List messages with how many tensors have each. One that `spans` cells also names their ops. */
function reasonList(reasons, spans) {
  const groups = Map.groupBy(reasons, ({ column, text }) => (spans ? `${column}: ${text}` : text));
  const size = ([, its]) => sum(its.map(({ n }) => n));
  const item = (group) => {
    const [text, its] = group;
    const those = (key) => listed([...new Set(its.map((one) => one[key]))]);
    const extent = `${count(size(group), "tensor")}${spans ? ` of ${those("op")}` : ""} in ${those("dtype")}`;
    return el("li", text, el("small", extent));
  };
  return paged(el("ul.card.reasons"), [...groups].sort((a, b) => size(b) - size(a)), item, REASONS_PER_PAGE);
}

function reasonSection(title, parts, key) {
  const reasons = parts.flatMap(({ dtype, [key]: its }) => its.map(([k, n]) => ({ text: run.texts[k], n, dtype })));
  return reasons.length && el("section", el("h3", title), reasonList(reasons, false));
}

/** Say what the filters keep out of a cell's panel, with a way to see it all. */
function filterNote(cell, chosen, hidden) {
  const used = [chosen.text && `"${chosen.text}"`, chosen.dtype, chosen.standing, chosen.verdict].filter(Boolean);
  const more = hidden ? ` That hides ${count(hidden, "finding")}.` : "";
  const link = el("a", { href: hashOf({ op: cell.op, column: cell.column }) }, "Show the whole cell");
  return used.length && el("p.note", `The findings are filtered by ${listed([...new Set(used)])}.${more} `, link);
}

/** Return whether the report has that cell. */
function showCell(view, chosen) {
  const cell = run.cells.find((one) => one.op === view.op && one.column === view.column);
  if (!cell) return false;
  const column = run.columns.find(({ name }) => name === cell.column);
  const here = (entries) => narrowed(entries, (one, entry) => entry.op === cell.op && one.column === cell.column);
  const entries = here(chosen.entries);
  const parts = cell.parts.filter((part) => !chosen.dtype || part.dtype === chosen.dtype);
  const passed = [...new Set(parts.flatMap((part) => part.passed))];
  const shows = (standing, verdict) => [standing, ""].includes(chosen.standing) && [verdict, ""].includes(chosen.verdict);
  const title = run.layers[cell.op] ? `${run.layers[cell.op]} of ${column.name}` : `${cell.op} on ${column.name}`;
  showPanel(
    [`${title} `, column.version && !run.layers[cell.op] && el("span.tag", column.version)],
    [
      column.purpose && el("p.note", column.purpose),
      filterNote(cell, chosen, here(run.entries).length - entries.length),
      entries.length &&
        el("section", el("h3", tally(entries)), findingList(entries, chosen, view.finding ?? entries[0].id, cell.column)),
      el(
        "section",
        el("h3", "Tensors"),
        el("p", passed.length ? `${count(tensors(parts, "pass"), "tensor")} passed: ${listed(passed, 12)}.` : "No tensor passed."),
        partsTable(parts),
        el(
          "p.note",
          "The last three columns cover the tensors that pass, and typical means their median. ",
          "The best error is that of the true values, rounded once. ",
          "Resolution is the smallest relative error that would have been caught. ",
          parts.some((part) => part.composed) && "Composed results test the framework's primitives, not a native op.",
        ),
      ),
      shows("unsupported", "unsupported") && reasonSection("Unsupported, and why", parts, "refusals"),
      shows("pass", "subgradient") && reasonSection("Valid conventions at kinks and ties", parts, "conventions"),
    ],
  );
  return true;
}
