// One figure of the page: its chart, its legend, its numbers and its saved pictures.

const OPTIONS = { actions: false, renderer: "svg" };
const SAVED_WIDTH = 680;
const KEYED_CHANNELS = ["color", "shape", "strokeDash"];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function marksOf(spec) {
  return spec.layer ? spec.layer.flatMap(marksOf) : [spec];
}

function legendsOf(spec) {
  return marksOf(spec).flatMap((mark) =>
    KEYED_CHANNELS.filter((channel) => mark.encoding[channel]?.legend).map((channel) => [channel, mark.encoding[channel]]),
  );
}

// Each is a field, one of its values, and how that looks in each channel.
function seriesOf(spec) {
  const series = new Map();
  for (const [channel, { field, scale }] of legendsOf(spec)) {
    scale.domain.forEach((value, number) => {
      const key = JSON.stringify([field, value]);
      series.set(key, { field, value, ...series.get(key), [channel]: scale.range[number] });
    });
  }
  return [...series.values()];
}

function spell(value) {
  if (typeof value !== "number") return String(value ?? "–");
  return value.toLocaleString("en-US", Number.isInteger(value) ? {} : { maximumSignificantDigits: 5 });
}

class Figure {
  constructor(place, described, drawing, redraw) {
    Object.assign(this, described, { place, drawing });
    this.series = seriesOf(this.spec);
    this.picked = new Set();
    this.buttons = this.series.map((series) => this.legendButton(series, redraw));
    this.find(".legend").append(...this.buttons);
    this.find(".menu select")?.addEventListener("change", redraw);
    this.find(".show-numbers").addEventListener("click", () => this.toggleNumbers());
    for (const button of place.querySelectorAll("[data-format]")) {
      button.addEventListener("click", () => this.save(button.dataset.format));
    }
  }

  find(selector) {
    return this.place.querySelector(selector);
  }

  // Read from the menus each time, so that a chart cannot disagree with them.
  choices() {
    const chosen = (select) => Number(select.value);
    return {
      ...(this.byStep && { step: chosen(document.getElementById("step")) }),
      ...(this.menu && { [this.menu]: chosen(this.find(".menu select")) }),
    };
  }

  // Datasets travel as columns, which is a third of the size of rows.
  rows() {
    const columns = this.drawing.datasets[this.dataset];
    const names = Object.keys(columns);
    const choices = Object.entries(this.choices());
    return [...columns[names[0]].keys()]
      .filter((row) => choices.every(([name, value]) => columns[name][row] === value))
      .map((row) => Object.fromEntries(names.map((name) => [name, columns[name][row]])));
  }

  legendButton(series, redraw) {
    const symbol = series.strokeDash
      ? svgElement("path", { d: "M-2.2 0H2.2", stroke: "currentColor", "stroke-width": 0.4, "stroke-dasharray": series.strokeDash.map((length) => length / 5) })
      : svgElement("path", { d: series.shape ?? this.drawing.dot, fill: series.color });
    const button = element("button", { ariaPressed: "false" }, svgElement("svg", { viewBox: "-2.2 -1.45 4.4 2.9", "aria-hidden": true }, symbol), series.value);
    button.addEventListener("click", () => {
      if (!this.picked.delete(series)) this.picked.add(series);
      this.series.forEach((each, number) => {
        this.buttons[number].ariaPressed = String(this.picked.has(each));
        this.buttons[number].classList.toggle("passed-over", this.isPassedOver(each));
      });
      redraw();
    });
    return button;
  }

  isPassedOver(series) {
    return !this.picked.has(series) && [...this.picked].some(({ field }) => field === series.field);
  }

  specAt(width) {
    const spec = structuredClone(this.spec);
    const passedOver = this.series.filter((each) => this.isPassedOver(each)).map(({ field, value }) => ({ field, equal: value }));
    for (const { mark, encoding } of passedOver.length ? marksOf(spec) : []) {
      encoding.opacity = { condition: { test: { or: passedOver }, value: 0.06 }, value: mark.opacity ?? 1 };
    }
    delete spec.datasets?.[spec.data.name];
    return { ...spec, data: { values: this.rows() }, width: width - this.margin, config: this.drawing.theme };
  }

  // Drawn afresh, since Vega would keep the old layout and cut off what outgrows it.
  async draw(width) {
    const state = JSON.stringify([width, this.choices(), [...this.picked]]);
    if (state === this.state) return;
    this.state = state;
    const spec = { ...this.specAt(width), background: "transparent" };
    for (const [, encoding] of legendsOf(spec)) encoding.legend = null;
    const chart = element("div");
    const drawn = await vegaEmbed(chart, spec, OPTIONS);
    this.find(".chart").replaceChildren(chart);
    this.drawn?.finalize();
    this.drawn = drawn;
    this.listNumbers();
  }

  toggleNumbers() {
    const numbers = this.find(".numbers");
    numbers.hidden = !numbers.hidden;
    this.find(".show-numbers").ariaExpanded = String(!numbers.hidden);
    this.listNumbers();
  }

  listNumbers() {
    if (this.find(".numbers").hidden) return;
    const rows = this.rows();
    const alignments = this.columns.map((column) => (rows.some((row) => typeof row[column] === "number") ? "n" : ""));
    const line = (tag, text) =>
      element("tr", {}, ...this.columns.map((column, number) => element(tag, { className: alignments[number] }, text(column))));
    const head = element("thead", {}, line("th", (column) => column.replaceAll("_", " ")));
    const body = element("tbody", {}, ...rows.map((row) => line("td", (column) => spell(row[column]))));
    this.find(".numbers").replaceChildren(element("table", {}, head, body));
  }

  async save(format) {
    const { step = this.step, ...others } = this.choices();
    const choices = [...(step === null ? [] : [`step ${step}`]), ...Object.entries(others).map((choice) => choice.join(" = "))];
    const subtitle = [this.called, ...choices, this.drawing.stamp].filter(Boolean).join(", ");
    const spec = { ...this.specAt(SAVED_WIDTH), title: { text: this.title, subtitle, anchor: "start" } };
    const { view, finalize } = await vegaEmbed(element("div"), spec, OPTIONS);
    const name = [this.name, this.subject, ...choices].map((part) => part.replace(/[^\p{L}\p{N}]+/gu, "-")).join("_");
    element("a", { href: await view.toImageURL(format, format === "png" ? 2 : 1), download: `${name}.${format}` }).click();
    finalize();
  }
}
