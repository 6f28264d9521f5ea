// The cube's own layers, and the legend and links of whichever layer is on the map.

import { load, path, withQuery } from "./api.js";
import { html } from "./lit-html.js";
import { choice, count, entry, failure, paragraph, server, spaced, VERDICTS, when } from "./parts.js";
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
    close: { layer: null },
    entries,
    total: entries?.length,
    list: html`
      <div class="controls">${choice("Genus", genera, genus, changeGenus)}</div>
      <div id="queue" class="list">
        ${when(listed, () => entries.map(({ opens, current, layer }) => entry(link(opens), current, layer.title.slice(genus.length + 2))))}
      </div>`,
    details: html`
      ${layer ? when(about(layer), ({ title, meaning }) => html`<h2>${title}</h2><p>${meaning}</p>`) : null}
      <p class="quiet">Click the map for a cell's value.</p>
      <p class="buttons">${copyButton("Copy WMTS of all layers", "WMTSCapabilities.xml")}</p>
      ${keyNote("WMTSCapabilities.xml")}`,
    maps: [],
    scene: { layer },
  };
}

const about = (layer) => load(`${layer}/legend.json`);

/** The key to plots that are coloured by verdict, from an answer of plots.geojson. */
export const plotKey = (claimed) => claimed && when(claimed, ({ features, numberMatched }) => html`<p id="plot-key">
  ${count(numberMatched, "claimed plot")}: ${VERDICTS.map((name) => html`<span class="verdict"><span class="dot ${name}"></span> ${spaced(name)}</span> `)}
  <span class="quiet">${features.length < numberMatched ? `Only ${features.length.toLocaleString("en")} are drawn, rejected ones first.` : ""} Click one for its shipments.</span>
</p>`);

export function legend(layer) {
  const { data, error } = layer ? about(layer) : {};
  if (!data) return failure(error);
  return html`${data.notes.filter((note) => note !== SIMULATED).map((note) => paragraph("notice", note))}
  <details ?open=${roomy.matches}>
    <summary>Legend and links</summary>
    <div>
      <img id="legend" src="${layer}/legend.svg" alt=${[`${data.title}.`, data.meaning, ...data.notes].join(" ")}>
      <p class="buttons">
        ${copyButton("Copy XYZ", `${layer}/tiles/WebMercatorQuad/{z}/{x}/{y}.png`)}
        ${copyButton("Copy WMTS", `${layer}/WMTSCapabilities.xml`)}
        <a class="button" href="${layer}/download.tif" download>GeoTIFF</a>
      </p>
      ${keyNote(`${layer}/`)}
    </div>
  </details>`;
}

const keyNote = (route) =>
  paragraph("quiet", server.map_key && copied?.startsWith(route) && "Copied. Whoever has this URL can see your organisation's maps, and nothing else.");

function copyButton(label, route) {
  async function copy() {
    const url = new URL(".", location) + withQuery(route, { token: server.map_key });
    // The clipboard is open only to pages on loopback or HTTPS, and only just after a click.
    await (navigator.clipboard?.writeText(url) ?? Promise.reject()).catch(() => prompt("Copy this URL", url));
    copied = route;
    redraw();
  }
  return html`<button title="Paste it into a new connection in QGIS" @click=${copy}>${label}${copied === route ? " ✓" : ""}</button>`;
}
