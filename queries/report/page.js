const drawing = JSON.parse(document.getElementById("drawing").textContent);
const selector = document.getElementById("step");

// Datasets travel as columns, which is a third of the size of rows.
function rowsOf(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, i) => Object.fromEntries(names.map((name) => [name, columns[name][i]])));
}

async function draw(element, number) {
  const spec = drawing.specs[number];
  const used = JSON.stringify(spec).match(/(?<="name":")rows\d+/g);
  spec.datasets ??= {};
  for (const name of used) spec.datasets[name] = rowsOf(drawing.datasets[name]);
  const actions = { export: true, source: false, compiled: false, editor: false };
  const options = { actions, renderer: "svg", scaleFactor: 2, downloadFileName: `figure-${number + 1}` };
  const { view } = await vegaEmbed(element, spec, options);
  return { view, stepped: (spec.params ?? []).some((param) => param.name === "step") };
}

const drawn = Promise.all([...document.querySelectorAll(".chart")].map(draw));

async function showStep() {
  const step = selector?.value;
  for (const element of document.querySelectorAll("[data-step]")) element.hidden = element.dataset.step !== step;
  for (const { view, stepped } of await drawn) if (stepped) await view.signal("step", Number(step)).runAsync();
  document.body.dataset.drawn = step ?? "";
}

selector?.addEventListener("change", showStep);
showStep();
