// The panel of plots. It reads /metrics once a second, but only while it can be seen.

import { readMetrics } from "./api.js";
import { byId } from "./dom.js";
import { count, percent, seconds } from "./format.js";
import { LONGEST_GAP_SECONDS, Plot, SHOWN_SECONDS } from "./plot.js";
import { parseMetrics, sampleBetween } from "./samples.js";
import { linearScale, logScale, shareScale } from "./scales.js";

const PLOTS = [
  {
    title: "Throughput",
    unit: "tokens a second",
    scale: linearScale,
    format: count,
    series: [
      { key: "output", label: "output", style: "area" },
      { key: "prompt", label: "prompt", style: "line" },
    ],
  },
  {
    title: "Latency",
    unit: "mean, per token",
    scale: logScale,
    format: seconds,
    series: [
      { key: "nextToken", label: "next", style: "line" },
      { key: "firstToken", label: "first", style: "dots" },
    ],
  },
  {
    title: "Queue",
    unit: "sequences",
    scale: linearScale,
    format: count,
    series: [
      { key: "running", label: "running", style: "area" },
      { key: "waiting", label: "waiting", style: "line" },
    ],
  },
  {
    title: "Cache",
    unit: "KV",
    scale: shareScale,
    format: percent,
    series: [
      { key: "used", label: "in use", style: "area" },
      { key: "hits", label: "prefix hits", style: "dots" },
    ],
  },
];

// As in layout.css.
const NARROW = matchMedia("(max-width: 899px)");
const clock = () => performance.now() / 1000;

export class Monitor {
  #panel = byId("monitor");
  #plots = PLOTS.map((spec) => new Plot(spec));
  #samples = [];
  #previous = null;

  constructor() {
    this.#panel.append(...this.#plots.map((plot) => plot.element));
    this.#show(!NARROW.matches);
    NARROW.addEventListener("change", () => this.#show(!NARROW.matches));
    byId("toggle-plots").addEventListener("click", () => this.#show(this.#panel.hidden));
    this.#watch();
  }

  /** Where the plots cover the chat, they go. */
  makeWay() {
    if (NARROW.matches) this.#show(false);
  }

  #show(isShown) {
    this.#panel.hidden = !isShown;
    byId("toggle-plots").setAttribute("aria-pressed", isShown);
  }

  async #watch() {
    while (true) {
      // Behind a phone's chat it goes on, so that a look after an answer finds that answer.
      if (!document.hidden && (!this.#panel.hidden || NARROW.matches)) await this.#scrape();
      await new Promise((resume) => setTimeout(resume, 1000));
    }
  }

  async #scrape() {
    const text = await readMetrics(AbortSignal.timeout(LONGEST_GAP_SECONDS * 1000)).catch(() => null);
    const time = clock();
    const scrape = text === null ? null : { time, series: parseMetrics(text) };
    const elapsed = time - this.#previous?.time;
    if (scrape && elapsed < LONGEST_GAP_SECONDS) {
      this.#samples.push({ time, ...sampleBetween(this.#previous.series, scrape.series, elapsed) });
    }
    this.#previous = scrape;
    this.#samples = this.#samples.filter((sample) => time - sample.time <= SHOWN_SECONDS);
    byId("link-state").className = scrape ? "live" : "lost";
    byId("link-state").textContent = scrape ? "Live" : "Cannot be reached";
    for (const plot of this.#plots) plot.draw(this.#samples, time);
  }
}
