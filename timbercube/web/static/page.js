// Draws the whole page from the state in the URL, whenever that changes or an answer comes.
//
// A view with a map gives its `list`, `details`, `maps` to choose from and the map's `scene`, with any `claimed`
// plots. For the keyboard it also gives the list's `entries` and `total`, whether one `isOpen`, and the change of
// state that would `close` it.

import { forgetUnused, isLoading, load, path, refresh, request, serverIsDown } from "./api.js";
import { batchesView, batchView, origin } from "./batches.js";
import { layersView, legend, plotKey } from "./layers.js";
import { html, render } from "./lit-html.js";
import { drawMap } from "./map.js";
import { choice, PAGE_ROWS, server, when, wide } from "./parts.js";
import { queueView } from "./queue.js";
import { drawWith, go, link, linkAfresh, redraw, state } from "./state.js";
import { suppliersView } from "./suppliers.js";
import { uploadView } from "./upload.js";

const TABS = { queue: "Queue", suppliers: "Suppliers", batch: "Results", batches: "Batches", new: "New batch", layers: "Layers" };
const ON_A_RUN = ["queue", "suppliers", "batch"];
const $ = (id) => document.getElementById(id);

// Not in the URL: a link must not tell OpenStreetMap where its reader looks.
let online = false;
let view = {}, opened;

function draw(state) {
  const tab = Object.hasOwn(TABS, state.view) ? state.view : "queue", runs = load("runs");
  const run = state.run ? load(path`runs/${state.run}`) : {};
  view = viewOf(tab, state, runs, run);
  settle(tab, state);
  document.title = [state.shipment ?? state.sample, run.data?.title, "Timbercube"].filter(Boolean).join(" · ");
  document.body.className = view.sheet ? "sheet" : view.isOpen ? "open" : "";
  render(header(tab, state, runs.data ?? [], run.data), $("top"));
  render(view.sheet, $("sheet"));
  render(view.list, $("list"));
  render(view.sheet ? null : toolbar(), $("toolbar"));
  render(view.details, $("findings"));
  render([plotKey(view.claimed), legend(view.scene?.layer)], $("layer"));
  drawMap({ plots: view.claimed?.data?.features, ...view.scene, countries: load("outlines.geojson").data, online, serverIsDown });
  forgetUnused();
  document.querySelector("main").ariaBusy = isLoading();
  reveal(tab, state);
}

function viewOf(tab, state, runs, run) {
  if (tab === "layers") return layersView(state);
  if (tab === "new") return { sheet: uploadView(state) };
  if (tab === "batches") return { sheet: when(runs, batchesView) };
  if (!state.run) {
    const [first] = runs.data ?? [];
    if (runs.data) go(first ? link({ run: first.name }) : linkAfresh({ view: "new" }), { replace: true });
    return { sheet: when(runs, () => html``) };
  }
  if (!run.data || tab === "batch" || !offers(run.data, tab)) return { sheet: when(run, (data) => batchView(state, data)) };
  return tab === "queue" ? queueView(state, run.data) : suppliersView(state, run.data);
}

const offers = (run, tab) => ({ queue: run?.has_queue, suppliers: run?.job === "screen", batch: Boolean(run) })[tab] ?? !ON_A_RUN.includes(tab);

/** Open the entry that `pick` asks for. Where the list stays in sight, an untouched view opens on its first entry. */
function settle(tab, state) {
  if (!view.entries) return;
  const untouched = Object.keys(state).every((name) => ["view", "run"].includes(name));
  const picked = view.entries.at(state.pick === "last" ? -1 : 0);
  if (state.pick || (untouched && picked && wide.matches)) go(link({ ...view.close, ...picked?.opens, pick: null }), { replace: true });
}

/** Scroll to what has just been opened. */
function reveal(tab, state) {
  const current = view.entries?.find((each) => each.current);
  const now = { list: JSON.stringify([tab, state.offset, current?.opens]), details: JSON.stringify([tab, state.run, state.shipment, current?.opens]) };
  if (now.list !== opened?.list) current ? $("queue").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" }) : $("queue")?.scrollTo(0, 0);
  if (now.details !== opened?.details) [$("findings"), $("sheet"), $("review")].forEach((box) => box.scrollTo(0, 0));
  opened = now;
}

function header(tab, state, runs, run) {
  const names = runs.map((each) => [each.name, `${each.title} (${origin(each)})`]);
  const chosen = runs.some((each) => each.name === state.run) ? state.run : "";
  const changeRun = (name) => go(linkAfresh({ view: ON_A_RUN.includes(tab) && tab, run: name }));
  const signOut = () => request("sign-in", { method: "DELETE" }).then(() => location.reload());
  const tabLink = ([name, label]) => html`<a href=${linkAfresh({ view: name !== "queue" && name, run: state.run })} aria-current=${name === tab}>${label}</a>`;
  return html`
    <h1>Timbercube</h1>
    ${server.simulated || run?.simulated ? html`<span id="simulated" title="The cube was built from simulated reference samples">Simulated data</span>` : null}
    ${runs.length ? choice("Batch", chosen ? names : [["", "Choose a batch"], ...names], chosen, changeRun) : null}
    <nav>${Object.entries(TABS).filter(([name]) => offers(run, name)).map(tabLink)}</nav>
    ${server.user ? html`<span id="user"><span class="quiet">${server.user}</span> <button class="link" @click=${signOut}>Sign out</button></span>` : null}
    ${serverIsDown ? html`<p id="outage" class="error" role="alert">The server does not answer. Trying again…</p>` : null}`;
}

const toolbar = () => html`
  <a id="back" href=${link(view.close)}>← List</a>
  ${view.maps.length > 1 ? choice("Map", view.maps.map(({ name, label }) => [name, label]), view.scene.name, (map) => go(link({ map }))) : null}
  <label title="OpenStreetMap's servers will see which places you look at">
    <input id="online" type="checkbox" .checked=${online} @change=${(event) => ((online = event.target.checked), redraw())}> Online base map
  </label>`;

/** The up and down keys walk the list, from page to page. */
function walk(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !view.entries || event.target.closest("select, textarea, #map")) return;
  event.preventDefault();
  const now = view.entries.findIndex((each) => each.current), next = view.entries[now < 0 ? 0 : now + step];
  const offset = (Number(state().offset) || 0) + step * PAGE_ROWS;
  if (next) go(link(next.opens));
  else if (offset >= 0 && offset < view.total) go(link({ ...view.close, offset, pick: step > 0 ? "first" : "last" }));
}

// The server has put a link's token into a cookie, so the address can be shared without it.
history.replaceState(null, "", location.pathname + location.hash);
addEventListener("keydown", walk);
// Colleagues may have added batches and decisions meanwhile.
addEventListener("focus", () => refresh(/^runs$|\/(decisions|queue)(\?|$)/));
drawWith(draw);
