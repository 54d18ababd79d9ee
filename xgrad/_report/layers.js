// Choosing a layer of a model in its plot, and opening it.

const LAYER_STEPS = {
  ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1,
  PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity,
};
// For each model, the function that chooses a layer in its plot.
const layerChoosers = [];

function layerInWords({ name, type, output, gradient }) {
  const sides = [output && `Output: ${output.words}.`, gradient && `Gradient: ${gradient.words}.`];
  return [`${name} (${type}).`, ...sides.filter(Boolean)].join(" ");
}

/** Fill a model's figure. Its plot is one stop for Tab. Returns a function that chooses a layer. */
function modelFigure(figure, model, index) {
  const { layers } = model;
  const readout = el("p.readout");
  const plot = el("div.layer-plot", {
    tabindex: 0,
    role: "slider",
    "aria-label": "Layer, in the order of execution",
    "aria-valuemin": 1,
    "aria-valuemax": layers.length,
  });
  let [layout, chosen] = [null, model.first?.[0] ?? 0];
  const choose = (place) => {
    chosen = clamp(place, 0, layers.length - 1);
    readout.textContent = layerInWords(layers[chosen]);
    plot.setAttribute("aria-valuenow", chosen + 1);
    plot.setAttribute("aria-valuetext", readout.textContent);
    plot.querySelector(".cursor")?.setAttribute("x", layout.x(chosen) - Math.max(layout.step, 3) / 2);
  };
  const open = () => visit(filteredView({ model: index + 1, layer: chosen + 1 }));
  plot.onpointermove = ({ clientX, clientY }) => {
    const { left, top } = plot.getBoundingClientRect();
    choose(placeAt(layout, layers.length, clientX - left, clientY - top));
  };
  plot.onclick = (event) => {
    plot.onpointermove(event);
    open();
  };
  plot.onkeydown = (event) => {
    const step = LAYER_STEPS[event.key];
    if (event.altKey || event.metaKey || !(step || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    if (step) choose(chosen + step);
    else open();
  };
  const redraw = () => {
    if (!figure.clientWidth || plot.clientWidth === layout?.width) return;
    layout = layOut(model, plot.clientWidth);
    plot.replaceChildren(drawLayers(model, layout));
    choose(chosen);
  };
  figure.append(
    el("figcaption", "Error over budget, by layer in the order of execution", plotKey(model)),
    plot,
    readout,
    el(
      "small",
      "Click a layer to open it, or choose it with the arrow keys and press Enter. ",
      "A mark shows a layer's worst element; one that is off the scale lies at its edge. ",
      "A layer below the line is still wrong if its small errors all lean one way.",
    ),
  );
  redraw();
  addEventListener("resize", redraw);
  return choose;
}

function tensorCard({ name, standing, verdict, excess, relative, resolution, message, cause, values }) {
  const figures = facts([
    ["Error over budget", !values && excess],
    ["Relative error", relative],
    ["Smallest relative error that would be caught", resolution],
  ]);
  const said = facts([
    ["Why", message && el("span.message", message)],
    [standing === "known" ? "Known cause" : "Cause", cause],
  ]);
  return el(
    "section.card.tensor",
    el("h3", el(`span.badge.${standing}`, signed(standing, verdict)), el("code", name)),
    said.length && el("dl.facts", said),
    figures.length && el("dl.worst", figures.map((pair) => el("div", pair))),
    values && [worstElement(values), el("div.plots", heatMap(values), histogram(values))],
  );
}

/** Return whether the report has that layer. */
function showLayer(view) {
  const [index, place] = [view.model - 1, view.layer - 1];
  const layers = run.models[index]?.layers;
  if (!layers?.[place]) return false;
  const { name, type, tensors } = layers[place];
  const neighbour = (id, words, to) => {
    const button = el("button", { id, type: "button" }, words);
    button.disabled = !layers[to];
    // Stepping adds nothing to the history, so that Back returns to the plot.
    button.onclick = () => {
      amend({ layer: to + 1 });
      showLayer(address());
    };
    return button;
  };
  layerChoosers[index](place);
  showPanel(
    [`${name} `, el("span.tag", type)],
    [
      el(
        "div.neighbours",
        neighbour("previous", "Previous layer", place - 1),
        el("span.note", `Place ${number(place + 1)} of ${number(layers.length)}`),
        neighbour("next", "Next layer", place + 1),
      ),
      ...tensors.map(tensorCard),
    ],
  );
  return true;
}

function drawModels() {
  const figures = document.querySelectorAll(".model > figure");
  layerChoosers.push(...run.models.map((model, k) => modelFigure(figures[k], model, k)));
}
