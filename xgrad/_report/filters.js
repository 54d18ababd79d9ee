// What the filters leave of the cells and the findings.

const STANDINGS = Object.keys(run.standings);
// Shorter words, such as "add", could be the start of a case's id by chance.
const SHORTEST_ID = 6;
const OPS = new Set(run.cells.map((cell) => cell.op));
const lower = (names) => new Set(names.map((name) => name.toLowerCase()));
const NAMES = lower([...OPS, "known", ...run.dtypes, ...run.columns.map((column) => column.backend)]);

const place = (op, column) => JSON.stringify([op, column]);

/** Count the tensors of some dtypes that have a standing and a verdict. An empty one means any. */
function tensors(parts, standing, verdict) {
  const counts = parts.flatMap((part) => part.counts);
  const kept = counts.filter(([s, v]) => (!standing || s === standing) && (!verdict || v === verdict));
  return sum(kept.map(([, , n]) => n));
}

const mostSevere = (parts, verdict) => STANDINGS.find((standing) => tensors(parts, standing, verdict));

/**
 * Return a test of whether some names, case ids and texts hold every word that was typed.
 * A word that is itself a name is looked for only among the names: "pow" does not find "power".
 */
function search(typed) {
  const phrase = typed.trim().toLowerCase();
  const words = phrase.split(/\s+/);
  return (names, ids, texts) => {
    if (!phrase) return true;
    const [named, said] = [names, texts].map((some) => some.join("\n").toLowerCase());
    const found = (word) =>
      named.includes(word) ||
      (!NAMES.has(word) && said.includes(word)) ||
      (word.length >= SHORTEST_ID && ids.some((id) => id.startsWith(word)));
    return words.every(found) || (words.length > 1 && said.includes(phrase));
  };
}

/** Return the id of the op's case that was typed, if one was. */
function typedCase(typed, op) {
  const words = typed.toLowerCase().split(/\s+/).filter((word) => word.length >= SHORTEST_ID);
  return run.cases[op].find((id) => words.some((word) => id.startsWith(word)));
}

/** Return the findings that have examples which pass a test, each with only those. */
function narrowed(entries, keeps) {
  return entries
    .map((entry) => ({ ...entry, examples: entry.examples.filter((one) => keeps(one, entry)) }))
    .filter((entry) => entry.examples.length);
}

function selection(view) {
  const filters = only(view, FILTERS);
  const { text, backend, dtype, standing, verdict } = filters;
  const holds = search(text);
  const columns = run.columns.filter((column) => !backend || column.backend === backend);
  const entries = narrowed(
    run.entries.filter((entry) => !backend || entry.backend === backend),
    (one, entry) =>
      (!dtype || one.dtype === dtype) &&
      (!standing || one.standing === standing) &&
      (!verdict || one.verdict === verdict) &&
      holds(
        [entry.op, one.column, one.dtype, one.standing],
        one.cases.map((k) => run.cases[entry.op][k]),
        [one.subject, one.verdict, one.message, one.setting, one.families, entry.cause],
      ),
  );
  const found = new Set(entries.flatMap((e) => e.examples.map((one) => place(e.op, one.column))));
  const [rows, refusals] = [new Map(), []];
  const takesRefusals = [standing, verdict].every((value) => !value || value === "unsupported");
  for (const cell of run.cells) {
    const column = columns.find(({ name }) => name === cell.column);
    const parts = cell.parts.filter((part) => !dtype || part.dtype === dtype);
    if (!column || !parts.length) continue;
    const names = (part) => [cell.op, cell.column, part.dtype];
    const refused = (takesRefusals ? parts : []).flatMap((part) =>
      part.refusals
        .filter(([k]) => holds(names(part), [], [run.texts[k], "unsupported", "refused"]))
        .map(([k, n]) => ({ text: run.texts[k], n, op: cell.op, column: cell.column, dtype: part.dtype })),
    );
    refusals.push(...refused);
    const has = (ids) => parts.some((part) => tensors([part], standing, verdict) && holds(names(part), ids, []));
    // A case's id finds its op, but only a finding says how a backend did on that case.
    const [named, hasCase] = [has([]), has(run.cases[cell.op])];
    const hasFinding = found.has(place(cell.op, cell.column));
    const matches = named || hasFinding || refused.length > 0;
    // A cell that matches only by a reason of its refusals shows their number.
    const shows = matches && !named && !hasFinding ? "unsupported" : standing;
    if (!rows.has(cell.op)) rows.set(cell.op, new Map());
    rows.get(cell.op).set(column, { cell, parts, matches, shows, hasCase });
  }
  for (const [op, row] of rows) if (![...row.values()].some((at) => at.matches || at.hasCase)) rows.delete(op);
  const agreements = run.agreements.filter((a) => rows.has(a.op) && (!dtype || a.dtype === dtype));
  return { ...filters, rows, columns, entries, refusals, agreements };
}
