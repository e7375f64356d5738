// Builds the page from the data in it.

import { bindPointer, bindSearch, bindTools } from "./controls.js";
import { byId, element, swatch, table } from "./dom.js";
import { select } from "./tasks.js";
import { Timeline } from "./timeline.js";

/** The most entries in the legend. */
const KEYS = 200;

/**
 * A run's headline figures, and its critical path as one bar.
 * @param {Run} run
 * @param {boolean} titled
 */
function headline(run, titled) {
  const facts = run.facts.map(([label, value]) => element("div", {}, [label, element("b", {}, [value])]));
  const [bar, keys] = [element("div", { className: "split" }), element("div", { className: "keys" })];
  for (const { paint, share } of run.split) {
    const { name, colour } = run.paints[paint];
    Object.assign(bar.appendChild(element("span")).style, { background: colour, flexGrow: String(share) });
    keys.append(element("span", {}, [swatch(colour), `${name} ${(100 * share).toFixed(1)}%`]));
  }
  const title = titled ? [element("h2", {}, [run.title])] : [];
  return element("div", {}, [...title, element("div", { className: "facts" }, facts), bar, keys]);
}

/**
 * A click on a kernel searches for it.
 * @param {Run[]} runs
 */
function legend(runs) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const paints = runs.flatMap((run) => run.legend.map((paint) => run.paints[paint]));
  const kernels = new Set(
    runs.flatMap((run) => [...new Set(run.tasks.kernel)].map((name) => run.names[name])),
  );
  return [...new Map(paints.map(({ name, colour }) => [name, colour]))]
    .slice(0, KEYS)
    .map(([name, colour]) => {
      const onclick = () => {
        search.value = search.value === name ? "" : name;
        search.dispatchEvent(new Event("input"));
      };
      const content = [swatch(colour), name];
      return kernels.has(name) ? element("button", { onclick }, content) : element("span", {}, content);
    });
}

/** @param {Page} page */
function main({ title, summary, failed, compared, axis, sections, caveats, runs }) {
  document.title = byId("title").textContent = title;
  byId("runs").append(...runs.map((run) => headline(run, runs.length > 1)));
  byId("summary-text").textContent = summary;
  Object.assign(byId("summary"), {
    hidden: !summary,
    open: failed || compared,
    className: failed ? "failed" : "",
  });
  for (const { title, header, rows } of sections) {
    byId("sections").append(element("section", {}, [element("h2", {}, [title]), table(header, rows)]));
  }
  byId("sections").after(...caveats.map((caveat) => element("p", {}, [caveat])));
  byId("legend").append(...legend(runs));
  byId("ruler").title = axis;
  const timeline = new Timeline(runs);
  bindPointer(timeline);
  bindTools(timeline);
  bindSearch(timeline, runs);
  select(timeline, null);
}

main(JSON.parse(byId("data").textContent ?? ""));
