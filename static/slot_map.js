// <slot-map cells="aab ca" names="one\ntwo" cell="12"> draws a square for each letter.
// A word is a machine. The enclosing #map says what each letter means.
"use strict";
{
  const SVG = "http://www.w3.org/2000/svg";
  const BETWEEN_MACHINES = 3;
  const tip = Object.assign(document.createElement("div"), { className: "map-tip", hidden: true });
  document.body.append(tip);

  function shape(name, attributes, ...children) {
    const element = document.createElementNS(SVG, name);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.append(...children);
    return element;
  }

  // The style sheet is the one place that knows the colours.
  function paintOf(colour) {
    const probe = Object.assign(document.createElement("i"), { className: `paint-${colour}` });
    document.body.append(probe);
    const style = getComputedStyle(probe);
    const paint = [style.getPropertyValue("--paint"), style.getPropertyValue("--hatched") === "1"];
    probe.remove();
    return paint;
  }

  const paints = new Map();

  function painted(colour, outline) {
    if (!paints.has(colour)) paints.set(colour, paintOf(colour));
    const [paint, isHatched] = paints.get(colour);
    const path = shape("path", { d: outline });
    if (!isHatched) {
      path.style.fill = paint;
      return [path];
    }
    const stripe = shape("rect", { width: 2, height: 4 });
    stripe.style.fill = paint;
    path.style.fill = `url(#${colour})`;
    const tile = { width: 3.5, height: 4, patternUnits: "userSpaceOnUse" };
    return [shape("pattern", { id: colour, patternTransform: "rotate(45)", ...tile }, stripe), path];
  }

  class SlotMap extends HTMLElement {
    static observedAttributes = ["cells", "cell"];
    #rows = []; // each a list of { x, letter, machine }
    #width = 0;
    #resizes = new ResizeObserver(() => this.clientWidth !== this.#width && this.redraw());

    constructor() {
      super();
      // A refresh leaves a shadow root alone.
      this.attachShadow({ mode: "open" });
      this.addEventListener("pointermove", (event) => this.#describe(event));
      this.addEventListener("pointerleave", () => (tip.hidden = true));
      this.addEventListener("click", (event) => this.#visit(event));
    }

    connectedCallback() {
      this.#resizes.observe(this);
    }

    disconnectedCallback() {
      this.#resizes.disconnect();
    }

    attributeChangedCallback() {
      this.redraw();
    }

    redraw() {
      cancelAnimationFrame(this.frame);
      this.frame = requestAnimationFrame(() => this.isConnected && this.#draw());
    }

    get #step() {
      return Number(this.getAttribute("cell")) + 1;
    }

    get #palette() {
      return JSON.parse(this.closest("#map").dataset.palette);
    }

    #layOut() {
      const step = this.#step;
      const rows = [[]];
      let x = 0;
      const wrapFor = (width) => {
        if (x && x + width > this.#width) [x, rows[rows.length]] = [0, []];
      };
      this.getAttribute("cells").split(" ").forEach((letters, machine) => {
        wrapFor(letters.length * step);
        for (const letter of letters) {
          wrapFor(step);
          rows.at(-1).push({ x, letter, machine });
          x += step;
        }
        x += BETWEEN_MACHINES;
      });
      return rows;
    }

    #draw() {
      this.#width = this.clientWidth;
      this.#rows = this.#layOut();
      const [size, pitch, palette, outlines] = [this.#step - 1, this.#step + 1, this.#palette, {}];
      this.#rows.forEach((cells, row) => {
        for (const { x, letter } of cells) {
          (outlines[letter] ??= []).push(`M${x} ${row * pitch}h${size}v${size}h-${size}z`);
        }
      });
      const paths = Object.entries(outlines).flatMap(([letter, squares]) =>
        painted(palette[letter][0], squares.join("")));
      const picture = shape("svg", { width: "100%", height: this.#rows.length * pitch }, ...paths);
      picture.style.display = "block";
      this.shadowRoot.replaceChildren(picture);
    }

    #under({ clientX, clientY }) {
      const { left, top } = this.getBoundingClientRect();
      const [x, step] = [clientX - left, this.#step];
      const cells = this.#rows[Math.floor((clientY - top) / (step + 1))];
      const cell = cells?.find((each) => each.x <= x && x < each.x + step);
      return cell && { ...cell, name: this.getAttribute("names").split("\n")[cell.machine] };
    }

    #describe(event) {
      const cell = this.#under(event);
      tip.hidden = !cell;
      this.shadowRoot.firstChild?.style.setProperty("cursor", cell ? "pointer" : "");
      if (!cell) return;
      tip.textContent = `${cell.name}: ${this.#palette[cell.letter][1]}`;
      tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
      tip.style.top = `${event.clientY + 16}px`;
    }

    #visit(event) {
      const cell = this.#under(event);
      if (cell) location.assign(`${this.closest("#map").dataset.machines}${encodeURIComponent(cell.name)}/`);
    }
  }

  customElements.define("slot-map", SlotMap);

  // The same letters may have come to mean something else.
  new MutationObserver(() => document.querySelectorAll("slot-map").forEach((map) => map.redraw()))
    .observe(document.getElementById("live"), { subtree: true, attributeFilter: ["data-palette"] });
}
