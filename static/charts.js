// <time-chart data-title="Busy cores" data-chart="JSON"> draws time series with uPlot.
// The JSON: {times: [Unix seconds], series: [{label, values, tone?}], stacked?, max?}.
// A tone names a colour of frame.css, such as "accent". parts/charts_head.html loads all this.
"use strict";
{
  const HEIGHT = 170;
  const TONES = ["accent", "good", "warn", "other", "muted", "fault"];
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  const number = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
  const tick = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 3 });
  const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  const hour = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });
  const day = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });

  function stack(series) {
    const sums = [];
    return series.map(({ values }) => values.map((value, at) => (sums[at] = (sums[at] ?? 0) + value)));
  }

  function timeLabel(seconds) {
    const date = new Date(seconds * 1000);
    return (date.getHours() || date.getMinutes() ? hour : day).format(date);
  }

  function inWords({ label, values }) {
    const known = values.filter((value) => value !== null);
    if (!known.length) return `${label}: no data.`;
    const mean = known.reduce((sum, value) => sum + value, 0) / known.length;
    const [usual, most, last] = [mean, Math.max(...known), known.at(-1)].map(number.format);
    return `${label}: ${usual} on average, ${most} at most, ${last} at the end.`;
  }

  class TimeChart extends HTMLElement {
    static observedAttributes = ["data-chart"];
    #plot = null;
    #draw = () => this.isConnected && this.#render();
    #resizing = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
    // A morph empties the element, since the server sends it empty.
    #morphing = new MutationObserver(() => this.firstChild || this.#restore());

    connectedCallback() {
      this.#draw();
      this.#resizing.observe(this);
      this.#morphing.observe(this, { childList: true });
      scheme.addEventListener("change", this.#draw);
    }

    disconnectedCallback() {
      this.#resizing.disconnect();
      this.#morphing.disconnect();
      scheme.removeEventListener("change", this.#draw);
      this.#plot?.destroy();
      this.#plot = null;
    }

    attributeChangedCallback(name, before, after) {
      if (this.#plot && before !== after) queueMicrotask(this.#draw);
    }

    #size() {
      return { width: this.clientWidth, height: HEIGHT };
    }

    #restore() {
      if (this.#plot) this.append(this.#plot.root);
    }

    #render() {
      const { times, series, stacked, max } = JSON.parse(this.dataset.chart);
      const colour = (name) => getComputedStyle(this).getPropertyValue(`--${name}`).trim();
      const axis = { stroke: colour("muted"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
      const lines = series.map(({ label, values, tone }, at) => {
        const stroke = colour(tone ?? TONES[at % TONES.length]);
        const fill = `color-mix(in srgb, ${stroke} ${stacked ? 55 : 12}%, transparent)`;
        const value = (plot, drawn, line, point) => (values[point] == null ? "–" : number.format(values[point]));
        return { label, stroke, fill, value, width: stacked ? 0 : 1.5, points: { show: false } };
      });
      const options = {
        ...this.#size(),
        title: this.dataset.title,
        series: [{ label: "At", value: (plot, at) => (at ? moment.format(at * 1000) : "–") }, ...lines],
        bands: stacked ? series.slice(1).map((_, at) => ({ series: [at + 2, at + 1] })) : [],
        scales: { y: { range: (plot, least, most) => [0, 1.04 * Math.max(max ?? 0, most) || 1] } },
        axes: [
          { ...axis, size: 26, space: 60, values: (plot, ticks) => ticks.map(timeLabel) },
          { ...axis, size: 44, values: (plot, ticks) => ticks.map(tick.format) },
        ],
        // Charts share a cursor. Zooming or hiding a series would spoil their common scales.
        cursor: { sync: { key: "page" }, y: false, drag: { x: false, y: false } },
      };
      this.#plot?.destroy();
      const drawn = stacked ? stack(series) : series.map(({ values }) => values);
      this.#plot = new uPlot(options, [times, ...drawn], this);
      const { root } = this.#plot;
      root.querySelector(".u-legend").inert = true;
      root.role = "img";
      root.ariaLabel = [`${this.dataset.title}.`, ...series.map(inWords)].join(" ");
    }
  }

  customElements.define("time-chart", TimeChart);
}
