// The cube's own layers, and the key, legend and links of whatever is on the map.

import { load, path, server, withQuery } from "./api.js";
import { html } from "./lit-html.js";
import { layerRoute } from "./map.js";
import { choice, count, entry, failure, paragraph, spaced, VERDICTS, when } from "./parts.js";
import { go, link, redraw } from "./state.js";

// The bar says this already.
const SIMULATED = "Simulated data.";
const roomy = matchMedia("(min-width: 1100px) and (min-height: 600px)");
roomy.onchange = redraw;
let copied = null;

export function layersView(state) {
  const listed = load("layers"), layers = listed.data ?? [];
  const chosen = layers.find(({ id }) => id === state.layer), genus = (chosen ?? layers[0])?.genus;
  const ofGenus = (name) => layers.filter((layer) => layer.genus === name);
  const entries = listed.data && ofGenus(genus).map((layer) => ({ opens: { layer: layer.id }, current: layer === chosen, layer }));
  const changeGenus = (name) => {
    const same = ofGenus(name).find(({ kind, analyte }) => kind === chosen?.kind && analyte === chosen?.analyte);
    go(link({ layer: (same ?? ofGenus(name)[0]).id }));
  };
  const genera = [...new Set(layers.map((layer) => layer.genus))].map((name) => [name, name]);
  const layer = state.layer && path`layers/${state.layer}`;
  return {
    isOpen: Boolean(layer),
    title: state.layer,
    entries,
    total: entries?.length,
    list: html`
      <div class="controls">${choice("Genus", genera, genus, changeGenus)}</div>
      <div id="queue" class="list">
        ${when(listed, () => entries.map(({ opens, current, layer }) => entry(link(opens), [layer.title.slice(genus.length + 2)], current, current || !chosen)))}
      </div>`,
    details: html`
      ${layer ? when(about({ layer }), ({ title, meaning }) => html`<h2>${title}</h2><p>${meaning}</p>`) : null}
      <p class="quiet">Click the map for a cell's value.</p>
      <p class="buttons">${copyButton("Copy WMTS of all layers", "WMTSCapabilities.xml")}</p>
      ${keyNote("WMTSCapabilities.xml")}`,
    scene: { layer },
  };
}

const about = (scene) => load(layerRoute(scene, "legend.json"));

/** The key to the marks on the map. `claimed` is the answer of plots.geojson, if the plots came from there. */
export function mapKey({ plots, region, best }, claimed) {
  if (claimed && !claimed.data) return when(claimed);
  const matched = claimed?.data.numberMatched ?? plots?.length;
  const dots = VERDICTS.map((name) => html`<span class="verdict"><span class="dot ${name}"></span> ${spaced(name)}</span> `);
  return html`<p id="map-key" ?hidden=${!region && !matched}>
    ${region ? html`<span><span class="outline"></span> ground that the sample does not rule out</span>` : null}
    ${best ? html`<span><span class="dot best"></span> ${best.name.toLowerCase()}</span>` : null}
    ${matched ? html`<span>${count(matched, "claimed plot")}: ${dots}</span>` : null}
    ${plots?.length < matched ? html`<span class="quiet">Only ${plots.length.toLocaleString("en")} are drawn, rejected ones first.</span>` : null}
  </p>`;
}

export function legend(scene) {
  const { data, error } = scene.layer ? about(scene) : {};
  if (!data) return failure(error);
  return html`${data.notes.filter((note) => note !== SIMULATED).map((note) => paragraph("notice", note))}
  <details ?open=${roomy.matches}>
    <summary>Legend and links</summary>
    <div>
      <img id="legend" src=${layerRoute(scene, "legend.svg")} alt=${[`${data.title}.`, data.meaning, ...data.notes].join(" ")}>
      <p class="buttons">
        ${copyButton("Copy XYZ", `${scene.layer}/tiles/WebMercatorQuad/{z}/{x}/{y}.png`, scene.layerQuery)}
        ${copyButton("Copy WMTS", `${scene.layer}/WMTSCapabilities.xml`, scene.layerQuery)}
        <a class="button" href=${layerRoute(scene, "download.tif")} download>GeoTIFF</a>
      </p>
      ${keyNote(`${scene.layer}/`)}
    </div>
  </details>`;
}

const keyNote = (route) =>
  paragraph("quiet", server.map_key && copied?.startsWith(route) && "Copied. Whoever has this URL can see your organisation's maps, and nothing else.");

function copyButton(label, route, query) {
  async function copy() {
    const url = new URL(".", location) + withQuery(route, { ...query, token: server.map_key });
    // The clipboard is open only to pages on loopback or HTTPS, and only just after a click.
    await (navigator.clipboard?.writeText(url) ?? Promise.reject()).catch(() => prompt("Copy this URL", url));
    copied = route;
    redraw();
  }
  return html`<button title="Paste it into a new connection in QGIS" @click=${copy}>${label}${copied === route ? " ✓" : ""}</button>`;
}
