// One card with two series over time. Its figures are the latest, or those under the pointer.

import { html, svg } from "./dom.js";

export const SHOWN_SECONDS = 60;
// Samples further apart, as after the page was hidden, are not joined.
export const LONGEST_GAP_SECONDS = 5;

// The drawing is a square of 100 units, which is stretched to its card.
const xOf = (age) => 100 * (1 - age / SHOWN_SECONDS);
const yOf = (value, scale) => 100 * (1 - scale.height(value));

/** The stretches of samples that have a value, each as its points. */
function runsOf(samples, key, now, scale) {
  const runs = [];
  let last = -Infinity;
  for (const sample of samples) {
    if (Number.isNaN(sample[key])) {
      last = -Infinity;
      continue;
    }
    if (sample.time - last > LONGEST_GAP_SECONDS) runs.push([]);
    runs.at(-1).push([xOf(now - sample.time), yOf(sample[key], scale)]);
    last = sample.time;
  }
  return runs;
}

const pathThrough = (points) => `M${points.map(([x, y]) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L")}`;

class Series {
  #shapes = Object.fromEntries(["area", "line", "dots"].map((name) => [name, svg("path", { class: name })]));
  #figure = html("dd", {}, "–");

  constructor({ key, label, style }, place) {
    this.key = key;
    this.style = style;
    this.legend = html("div", { class: place }, html("dt", {}, label), this.#figure);
    this.drawing = svg("g", { class: place }, Object.values(this.#shapes));
  }

  draw(runs) {
    const joined = this.style === "dots" ? [] : runs.filter((run) => run.length > 1);
    const alone = this.style === "dots" ? runs.flat() : runs.filter((run) => run.length === 1).flat();
    const filled = this.style === "area" ? joined : [];
    this.#shapes.line.setAttribute("d", joined.map(pathThrough).join(""));
    this.#shapes.area.setAttribute("d", filled.map((run) => `${pathThrough(run)}V100H${run[0][0]}Z`).join(""));
    this.#shapes.dots.setAttribute("d", alone.map((point) => `${pathThrough([point])}h0.001`).join(""));
  }

  /** Of the last sample that has a value. */
  tell(samples, format) {
    const sample = samples.findLast((each) => !Number.isNaN(each[this.key]));
    this.#figure.textContent = sample ? format(sample[this.key]) : "–";
  }
}

export class Plot {
  #spec;
  #series;
  #ticks = html("div", { class: "ticks", "aria-hidden": true });
  #grid = svg("path", { class: "grid" });
  #cursor = svg("path", { class: "cursor" });
  #pointedAge = null;
  #samples = [];
  #now = 0;

  /** `spec` has `title`, `unit`, `scale`, `format`, and two `series` of {key, label, style}. */
  constructor(spec) {
    this.#spec = spec;
    this.#series = spec.series.map((each, index) => new Series(each, index ? "second" : "first"));
    const drawing = svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
      this.#grid,
      this.#series.map((series) => series.drawing).reverse(),
      this.#cursor,
    );
    const canvas = html("div", { class: "canvas" }, drawing, this.#ticks);
    const point = (age) => {
      this.#pointedAge = age;
      this.#tell();
    };
    canvas.addEventListener("pointermove", (event) => {
      const box = canvas.getBoundingClientRect();
      point(Math.max(0, (SHOWN_SECONDS * (box.right - event.clientX)) / box.width));
    });
    canvas.addEventListener("pointerleave", () => point(null));
    this.element = html(
      "section",
      { class: "plot", "aria-label": spec.title },
      html("h3", {}, spec.title, " ", html("span", {}, spec.unit)),
      html("dl", {}, this.#series.map((series) => series.legend)),
      canvas,
    );
  }

  draw(samples, now) {
    this.#samples = samples;
    this.#now = now;
    const values = samples.flatMap((sample) => this.#series.map(({ key }) => sample[key]));
    const scale = this.#spec.scale(values.filter(Number.isFinite));
    this.#ticks.replaceChildren(...scale.ticks.map((tick) => html("span", {}, this.#spec.format(tick))));
    this.#grid.setAttribute("d", scale.ticks.map((tick) => `M0 ${yOf(tick, scale)}H100`).join(""));
    for (const series of this.#series) series.draw(runsOf(samples, series.key, now, scale));
    this.#tell();
  }

  #tell() {
    const age = this.#pointedAge;
    this.#cursor.setAttribute("d", age === null ? "" : `M${xOf(age)} 0V100`);
    const samples = this.#samples.filter((sample) => sample.time <= this.#now - (age ?? 0) + 0.5);
    for (const series of this.#series) series.tell(samples, this.#spec.format);
  }
}
