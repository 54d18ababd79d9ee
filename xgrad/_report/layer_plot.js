// A model's error over budget, by layer in the order of execution.

// In pixels. The band above the plot holds the first mistake's name, and the strip below it
// the layers that were not compared.
const PLOT = { left: 48, right: 14, top: 34, height: 190, strip: 22, names: 26 };
// The axis spans at least the inner pair of powers of ten, and at most the outer pair.
const DECADES = { least: [-2, 1], most: [-3, 8] };
const CHARACTER_WIDTH = 6.7; // Of the plot's monospace font.
const NAME_WIDTH = 190;
// A pointer this near a wrong layer's mark means that layer, however many others lie between.
const REACH = 14;
const SIDES = ["output", "gradient"];

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const isAmiss = (mark) => !["pass", "unsupported"].includes(mark.standing);
const isGap = (layer) => (layer.output ?? layer.gradient).standing === "unsupported";
const power = (k) => (k < 4 ? String(10 ** k) : `10${"⁴⁵⁶⁷⁸"[k - 4]}`);

/** Shorten a layer's name from the left, at a dot if it can, since its end says the most. */
function fitted(name, width) {
  const [letters, most] = [[...name], Math.floor(width / CHARACTER_WIDTH)];
  if (letters.length <= most) return name;
  const end = letters.slice(letters.length - most).join("");
  return `…${end.slice(end.indexOf(".") + 1 || 1)}`;
}

/** An output is a circle and a gradient a diamond. One that is amiss holds its standing's sign. */
function symbol(side, standing, x, y, small) {
  const amiss = isAmiss({ standing });
  const r = (amiss ? 7.5 : small) * (side === "output" ? 1 : 1.25);
  const shape =
    side === "output"
      ? svg("circle", { cx: x, cy: y, r })
      : svg("path", { d: `M${x} ${y - r}l${r} ${r}l${-r} ${r}l${-r} ${-r}z` });
  const sign = amiss && svg("text", { x, y }, run.standings[standing].sign);
  return svg("g", { class: `mark ${side} ${standing}${amiss ? " amiss" : ""}` }, shape, sign);
}

function gapSymbol(x, y, width) {
  return svg("rect", { class: "gap", x: x - width / 2, y: y - 5, width, height: 10 });
}

/** Work out where each layer and mark lies in a plot of this width. */
function layOut({ layers }, width) {
  const all = layers.flatMap((layer, place) =>
    SIDES.filter((side) => layer[side]).map((side) => ({ ...layer[side], place, side })),
  );
  const logs = all.filter((mark) => mark.excess).map((mark) => Math.log10(mark.excess));
  const low = clamp(Math.floor(Math.min(...logs)), DECADES.most[0], DECADES.least[0]);
  const high = clamp(Math.ceil(Math.max(...logs) + 0.1), DECADES.least[1], DECADES.most[1]);
  const step = (width - PLOT.left - PLOT.right) / layers.length;
  const x = (place) => PLOT.left + step * (place + 0.5);
  const y = (log) => PLOT.top + (PLOT.height * (high - clamp(log, low, high))) / (high - low);
  // A failure without values, such as a wrong shape, stands at the top.
  const level = ({ excess, standing }) =>
    excess === null && ["failure", "known"].includes(standing) ? high : Math.log10(excess ?? 0);
  // Where there is room, a layer's two marks stand side by side.
  const offset = ({ side, place }) =>
    SIDES.every((s) => layers[place][s]) ? Math.min(step / 5, 11) * (side === "output" ? -1 : 1) : 0;
  const marks = all
    .filter((mark) => mark.standing !== "unsupported")
    .map((mark) => ({ ...mark, x: x(mark.place) + offset(mark), y: y(level(mark)) }));
  return { width, low, high, step, x, y, marks };
}

function levelAxis({ width, low, high, y }) {
  const decades = Array.from({ length: high - low + 1 }, (_, k) => low + k);
  return decades.map((k) => [
    svg("path", { class: k ? "rule" : "budget", d: `M${PLOT.left} ${y(k)}H${width - PLOT.right}` }),
    svg("text", { class: k ? "level" : "level one", x: PLOT.left - 6, y: y(k) }, k === low && "≤", power(k)),
  ]);
}

/** Name every layer if there is room, and otherwise some at even distances. */
function layerAxis(layers, { width, step, x }, top) {
  const longest = Math.max(...layers.map(({ name }) => name.length + 2)) * CHARACTER_WIDTH;
  const wanted = Math.min(longest, NAME_WIDTH, (width - PLOT.left - PLOT.right) / 2);
  const every = Math.ceil(wanted / step);
  const middle = Math.floor((every + (layers.length % every)) / 2);
  const named = Array.from({ length: layers.length / every }, (_, k) => middle + k * every);
  return named.map((k) => {
    const name = fitted(layers[k].name, every * step - 2 * CHARACTER_WIDTH);
    const half = (name.length * CHARACTER_WIDTH) / 2;
    return [
      svg("path", { class: "tick", d: `M${x(k)} ${top}v5` }),
      svg("text", { class: "name", x: clamp(x(k), half, width - half), y: top + 17 }, name),
    ];
  });
}

function firstMistake({ layers, first }, { width, marks }) {
  if (!first) return [];
  const { x, y } = marks.find(({ place, side }) => place === first[0] && side === first[1]);
  const lead = "First wrong: ";
  const words = lead + fitted(layers[first[0]].name, width - lead.length * CHARACTER_WIDTH);
  const half = (words.length * CHARACTER_WIDTH) / 2;
  return svg(
    "g",
    { class: "first failure" },
    svg("path", { d: `M${x} 18V${y}` }),
    svg("text", { x: clamp(x, half, width - half), y: 13 }, words),
  );
}

function drawLayers(model, layout) {
  const { width, step, x, marks } = layout;
  const bottom = PLOT.top + PLOT.height;
  const gaps = [...model.layers.keys()].filter((k) => isGap(model.layers[k]));
  const names = bottom + (gaps.length ? PLOT.strip + 6 : 8);
  const height = names + PLOT.names;
  // The most severe marks are drawn last, and so on top; of those, the earliest.
  const severity = (mark) => Object.keys(run.standings).indexOf(mark.standing);
  const ordered = marks.toSorted((a, b) => severity(b) - severity(a) || b.place - a.place);
  return svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, "aria-hidden": true },
    svg("rect", { class: "cursor", y: PLOT.top - 8, width: Math.max(step, 3), height: names - PLOT.top + 8 }),
    levelAxis(layout),
    layerAxis(model.layers, layout, names),
    gaps.map((k) => gapSymbol(x(k), bottom + PLOT.strip - 4, clamp(step - 2, 1, 10))),
    firstMistake(model, layout),
    ordered.map((m) => symbol(m.side, m.standing, m.x, m.y, clamp(step / 3, 1.4, 4))),
  );
}

/** Return the place of the layer that a pointer at this point means. */
function placeAt({ marks, step }, total, x, y) {
  const distance = (mark) => Math.hypot(mark.x - x, mark.y - y);
  const near = marks.filter((mark) => isAmiss(mark) && distance(mark) <= REACH);
  const [nearest] = near.sort((a, b) => distance(a) - distance(b));
  return nearest?.place ?? clamp(Math.floor((x - PLOT.left) / step), 0, total - 1);
}

function plotKey({ layers }) {
  const standings = new Set(layers.flatMap((layer) => SIDES.map((side) => layer[side]?.standing)));
  const entry = (words, picture) =>
    el("li", svg("svg", { width: 18, height: 18, "aria-hidden": true }, picture), words);
  const amiss = { failure: "wrong", known: "known to be wrong", warning: "warning" };
  return el(
    "ul.plot-key",
    entry("output", symbol("output", "pass", 9, 9, 4)),
    layers.some((layer) => layer.gradient) && entry("gradient", symbol("gradient", "pass", 9, 9, 4)),
    Object.entries(amiss).map(([s, words]) => standings.has(s) && entry(words, symbol("output", s, 9, 9))),
    layers.some(isGap) && entry("not compared", gapSymbol(9, 9, 6)),
    entry("budget", svg("path", { class: "budget", d: "M0 9H18" })),
  );
}
