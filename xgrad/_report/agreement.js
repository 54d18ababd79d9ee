// The agreement matrix, and the ops behind one of its cells.

const OPS_PER_PAGE = 30;

/** Return, for two columns' positions, their comparisons by op, dtype and verdict. */
function comparisonsBetween(agreements) {
  const table = run.columns.map(() => []);
  for (const { pairs, ...group } of agreements) {
    for (const [one, other, n, composed] of pairs) {
      (table[one][other] = table[other][one] ??= []).push({ ...group, n, composed });
    }
  }
  return table;
}

const compared = (groups, verdict) => sum(groups.map((g) => (!verdict || g.verdict === verdict ? g.n : 0)));

function matrixCell(groups, one, other) {
  if (!groups) return el("td", el("span.absent", "–"));
  const [total, differ, convention] = ["", "differ", "convention"].map((verdict) => compared(groups, verdict));
  const composed = sum(groups.map((group) => group.composed));
  // Rounded down, so that 100% means every one.
  const share = `${Math.floor((1000 * (total - differ)) / total) / 10}%`;
  const extent = differ ? `${number(differ)} of ${number(total)} differ` : count(total, "comparison");
  const button = el(
    differ ? "button.apart" : "button.pass",
    { type: "button", "aria-haspopup": "dialog", "aria-label": `${one} and ${other}: ${share}, ${extent}` },
    el("span", differ ? share : signed("pass", share)),
    el("small", extent),
    convention && el("small", `${number(convention)} by convention`),
    composed && el("small", `${number(composed)} with a composed result`),
  );
  // The root keeps a few in a thousand visible.
  button.style.setProperty("--apart", Math.sqrt(differ / total));
  button.onclick = () => visit(filteredView({ column: one, other }));
  return el("td", button);
}

/** Show each chosen column against every column that it was compared with. */
function matrix({ agreements, columns }) {
  const table = comparisonsBetween(agreements);
  const present = [...table.keys()].filter((k) => table[k].length);
  const shown = present.filter((k) => columns.includes(run.columns[k]));
  if (!shown.length) return el("p.empty", "No two backends gave values for the same case.");
  const name = (k) => run.columns[k].name;
  const heading = (scope) => (k) => el("th", { scope }, name(k));
  const row = (k) => el("tr", heading("row")(k), present.map((j) => matrixCell(table[k][j], name(k), name(j))));
  const head = el("thead", el("tr", el("th", "Backend"), present.map(heading("col"))));
  return scrolling("div.frame", "Agreement matrix", el("table", head, el("tbody", shown.map(row))));
}

/** Return whether those two columns were compared. */
function showPair(view, chosen) {
  const names = [view.column, view.other];
  const [one, other] = names.map((name) => run.columns.findIndex((column) => column.name === name));
  const groups = comparisonsBetween(chosen.agreements)[one]?.[other];
  if (!groups) return false;
  const apart = [...Map.groupBy(groups, ({ op }) => op)]
    .filter(([, its]) => compared(its, "agree") < compared(its))
    .sort(([, a], [, b]) => compared(b, "differ") - compared(a, "differ"));
  const item = ([op, its]) => {
    const dtypes = (verdict) => listed(its.filter((g) => g.verdict === verdict).map((g) => g.dtype));
    const part = (verdict, words) => compared(its, verdict) && `${number(compared(its, verdict))} ${words} (${dtypes(verdict)})`;
    const parts = [part("differ", "differ"), part("convention", "differ only by a convention")].filter(Boolean);
    // A filter on the backend would hide the other one's findings.
    const link = (column) => el("a", { href: hashOf(filteredView({ op, column, backend: "" })) }, `${op} on ${column}`);
    return el("li", el("b", op), `: of ${count(compared(its), "comparison")}, ${parts.join(" and ")}.`, el("small.links", names.map(link)));
  };
  const summary = `${number(compared(groups, "differ"))} of ${count(compared(groups), "comparison")} differ.`;
  showPanel(names.join(" and "), [
    el("p", summary, apart.length && " Open an op on either backend to see which of them is wrong."),
    apart.length && paged(el("ul.card.reasons"), apart, item, OPS_PER_PAGE),
  ]);
  return true;
}
