// <time-chart data-title="Busy cores" data-chart="JSON"> draws time series with uPlot.
// The JSON: {times: [Unix seconds], series: [{label, values, tone?}], stacked?, max?}.
// A null value is a gap. A tone names a colour of frame.css or charts.css, such as "accent" or
// "series-3". parts/charts_head.html loads all this.
"use strict";
{
  const HEIGHT = 170;
  const TONES = ["accent", "good", "warn", "other", "muted", "fault"];
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  const number = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
  const tick = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 3 });
  const moment = new Intl.DateTimeFormat(undefined, {
    day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
  });
  const hour = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });
  const day = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });

  function stack(series) {
    const sums = [];
    return series.map(({ values }) =>
      values.map((value, at) => (value === null ? null : (sums[at] = (sums[at] ?? 0) + value))));
  }

  // A value with a gap on both sides makes no line, so it is drawn as a dot.
  function lonePoints(values) {
    const lone = [...values.keys()].filter(
      (at) => values[at] != null && values[at - 1] == null && values[at + 1] == null);
    return lone.length ? lone : null;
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
    #theming = new MutationObserver(this.#draw);
    // A morph empties the element, since the server sends it empty.
    #morphing = new MutationObserver(() => this.firstChild || this.#restore());

    connectedCallback() {
      this.#draw();
      this.#resizing.observe(this);
      this.#morphing.observe(this, { childList: true });
      this.#theming.observe(document.documentElement, { attributeFilter: ["data-theme"] });
      scheme.addEventListener("change", this.#draw);
    }

    disconnectedCallback() {
      this.#resizing.disconnect();
      this.#morphing.disconnect();
      this.#theming.disconnect();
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

    // A canvas cannot read var() or light-dark(), so an element works the colour out.
    #colour(name) {
      const probe = this.appendChild(document.createElement("span"));
      probe.style.color = `var(--${name})`;
      const { color } = getComputedStyle(probe);
      probe.remove();
      return color;
    }

    #render() {
      const { times, series, stacked, max } = JSON.parse(this.dataset.chart);
      const colour = (name) => this.#colour(name);
      // With the cursor elsewhere, the legend gives the latest values.
      const latest = times.findLastIndex((_, at) => series.some(({ values }) => values[at] != null));
      const axis = { stroke: colour("muted"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
      const lines = series.map(({ label, values, tone }, at) => {
        const stroke = colour(tone ?? TONES[at % TONES.length]);
        const fill = `color-mix(in srgb, ${stroke} ${stacked ? 65 : 12}%, transparent)`;
        const value = (plot, drawn, line, point) =>
          (values[point ?? latest] == null ? "–" : number.format(values[point ?? latest]));
        const points = { show: false, filter: () => lonePoints(values), size: 5, fill: stroke };
        return { label, stroke, fill, value, points, width: stacked ? 0 : 1.5 };
      });
      const time = (plot, at, line, point) => {
        const seconds = times[point ?? latest];
        return seconds === undefined ? "–" : moment.format(seconds * 1000);
      };
      const options = {
        ...this.#size(),
        title: this.dataset.title,
        series: [{ label: "At", value: time }, ...lines],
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
