// Draws the whole page from the state in the URL, whenever that changes or an answer comes.
//
// A view is a `sheet`, or else a `list` with its `entries` and `total`. One that `fillsThePage` does so until an entry `isOpen`.
// Beside it stand the `details`, the `maps` to choose from, and the map's `scene` with any `claimed` plots.

import { forgetUnused, isLoading, load, path, refresh, request, server, serverIsDown } from "./api.js";
import { batchesView, batchNotice, batchView, logView } from "./batches.js";
import { layersView, legend, mapKey } from "./layers.js";
import { relist, rememberPlace, walk } from "./list.js";
import { html, render } from "./lit-html.js";
import { drawMap } from "./map.js";
import { choice, wide } from "./parts.js";
import { queueView } from "./queue.js";
import { registerView } from "./register.js";
import { drawWith, go, link, linkAfresh, redraw, state } from "./state.js";
import { suppliersView } from "./suppliers.js";
import { uploadView } from "./upload.js";

const TABS = { register: "Register", suppliers: "Suppliers", batches: "Batches", new: "New batch", log: "Log", layers: "Layers" };
const BATCH_TABS = { queue: "Queue", batch: "Results" };
const $ = (id) => document.getElementById(id);

// Not in the URL: a link must not tell OpenStreetMap where its reader looks.
let online = false;
let view = {}, revealed;

function draw(state) {
  const tab = tabOf(state), run = tab in BATCH_TABS ? load(path`runs/${state.run}`) : {};
  view = viewOf(tab, state, run);
  const listHasFocus = Boolean(document.activeElement.closest("#queue"));
  settle(tab, state);
  rememberPlace(view);
  document.title = [view.title, run.data?.title, "Timbercube"].filter(Boolean).join(" · ");
  document.body.className = view.sheet ? "sheet" : view.isOpen ? "open" : view.fillsThePage ? "filled" : "";
  render(header(tab, run.data), $("top"));
  render(view.sheet, $("sheet"));
  render(view.list, $("list"));
  render(view.sheet ? null : toolbar(), $("toolbar"));
  render(view.details, $("findings"));
  const scene = { plots: view.claimed?.data?.features, ...view.scene };
  render([mapKey(scene, view.claimed), legend(scene)], $("layer"));
  drawMap({ ...scene, at: state.at, countries: load("outlines.geojson").data, online, serverIsDown });
  forgetUnused();
  document.querySelector("main").ariaBusy = isLoading();
  reveal(tab, state, listHasFocus);
}

function tabOf({ view, run }) {
  if (Object.hasOwn(TABS, view)) return view;
  if (!run) return "register";
  return view === "batch" ? "batch" : "queue";
}

function viewOf(tab, state, run) {
  if (tab === "register") return registerView(state);
  if (tab === "suppliers") return suppliersView(state);
  if (tab === "layers") return layersView(state);
  if (tab === "new") return { sheet: uploadView(state) };
  if (tab === "batches") return { sheet: batchesView(state) };
  if (tab === "log") return { sheet: logView(state) };
  return tab === "queue" && run.data?.has_queue ? queueView(state, run.data) : { sheet: batchView(state, run) };
}

/** Open the entry that `pick` asks for. Where the list stays in sight, an untouched view opens on its first entry. */
function settle(tab, state) {
  if (!view.entries) return;
  const untouched = !view.fillsThePage && Object.keys(state).every((name) => ["view", "run"].includes(name));
  const picked = view.entries.at(state.pick === "last" ? -1 : 0);
  const isTyping = document.activeElement.id === "search";
  if (state.pick || (untouched && picked && wide.matches && !isTyping)) go(link({ ...picked?.opens, pick: null }), { replace: true });
}

/** Scroll to what has just been opened. The keyboard's place follows it, if that was in the list. */
function reveal(tab, state, listHasFocus) {
  const current = view.entries?.find((each) => each.current), line = $("queue")?.querySelector("[aria-current=true]");
  const now = { list: JSON.stringify([tab, state.offset, current?.opens]), details: JSON.stringify([tab, state.run, view.title]) };
  if (now.list !== revealed?.list) {
    line ? line.scrollIntoView({ block: "nearest" }) : $("queue")?.scrollTo(0, 0);
    if (listHasFocus) line?.focus();
  }
  if (now.details !== revealed?.details) [$("findings"), $("sheet"), $("review")].forEach((box) => box.scrollTo(0, 0));
  revealed = now;
}

function header(tab, run) {
  const signOut = () => request("sign-in", { method: "DELETE" }).then(() => location.reload());
  const tabLink = ([name, label], run) => html`<a href=${linkAfresh({ view: name, run })} aria-current=${name === tab}>${label}</a>`;
  const ofBatch = Object.entries(BATCH_TABS).filter(([name]) => name === "batch" || run?.has_queue);
  return html`
    <h1>Timbercube</h1>
    ${server.simulated || run?.simulated || view.simulated ? html`<span id="simulated" title="The cube was built from simulated reference samples">Simulated data</span>` : null}
    <nav aria-label="Views">${Object.entries(TABS).map((each) => tabLink(each))}</nav>
    <span id="user" class="quiet">
      <span id="cube" title="The reference map on which new batches are tested">${server.cube}</span>
      ${server.user ? html` · ${server.user.name}, ${server.user.organisation} <button class="link" @click=${signOut}>Sign out</button>` : null}
    </span>
    ${run ? html`<nav id="batch" aria-label="The batch"><b>Batch: ${run.title}</b>${ofBatch.map((each) => tabLink(each, run.name))}</nav>${batchNotice(run)}` : null}
    ${serverIsDown ? html`<p id="outage" class="error" role="alert">The server does not answer. Trying again…</p>` : null}`;
}

const toolbar = () => html`
  <a id="back" href=${relist({ offset: state().offset, layer: null })} ?hidden=${wide.matches && !view.fillsThePage}>← List</a>
  ${view.maps?.length > 1 ? choice("Map", view.maps.map(({ name, label }) => [name, label]), view.scene.name, (map) => go(link({ map }))) : null}
  <label title="OpenStreetMap's servers will see which places you look at">
    <input id="online" type="checkbox" .checked=${online} @change=${(event) => ((online = event.target.checked), redraw())}> Online base map
  </label>`;

function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !view.entries || event.target.closest("select, textarea, [type=date], #map")) return;
  event.preventDefault();
  walk(view, step);
}

// The server has put a link's token into a cookie, so the address can be shared without it.
history.replaceState(null, "", location.pathname + location.hash);
addEventListener("keydown", onKey);
wide.onchange = redraw;
// Colleagues may have added batches and decisions meanwhile. The open shipment is not refreshed unnoticed: a decision
// on it is then refused, with what has changed.
addEventListener("focus", () => refresh(/(^(runs|shipments|log)|\/queue)(\?|$)/));
drawWith(draw);
