// The map: outlines, one layer of tiles, and marks on top. `drawMap` makes it show a scene and nothing else.

import { path, request, server, withQuery } from "./api.js";
import { html, render } from "./lit-html.js";
import { entry, forestCover, paragraph, place, problem, verdict } from "./parts.js";
import { go, link, linkAfresh } from "./state.js";

const COLOURS = { rejected: "#d7261e", not_assessed: "#e69a00", not_rejected: "#1c5d99" };
const INK = "#1d2521";
const MOST_SHIPMENTS_A_PLOT = 6;
const MOST_PLOTS_LABELLED = 3;

const [west, south, east, north] = server.bounds;
const extent = L.latLngBounds([south, west], [north, east]);
// Nothing is animated. A fading label, or a zoom still under way, would be taken for the next sample's.
const still = { fadeAnimation: false, zoomAnimation: false, inertia: false };
const options = { zoomSnap: 0.25, minZoom: 1, maxZoom: 18, preferCanvas: true, trackResize: false, ...still };
const map = L.map("map", options).fitBounds(extent);
map.attributionControl.setPrefix("Leaflet").addAttribution("Natural Earth");
L.control.scale({ imperial: false, position: "bottomright" }).addTo(map);
map.createPane("land").style.zIndex = 150;
map.createPane("names").style.zIndex = 390;
const baseMap = L.tileLayer("https://tile.openstreetmap.org/{z}/{x}/{y}.png", { attribution: "© OpenStreetMap contributors", zIndex: 0 });
const outlines = L.layerGroup().addTo(map), marks = L.layerGroup().addTo(map);
let tiles, shown = {}, movedByPage = false;

// A cube across the antimeridian runs on past 180°, and what lies beyond it is drawn there.
const spot = ([lon, lat]) => L.latLng(lat, east > 180 && lon < (west + east) / 2 - 180 ? lon + 360 : lon);
// Leaflet would take the tiles beyond 180° to lie outside any bounds.
const tileBounds = east > 180 ? undefined : extent;
const shape = (geojson, style) => L.geoJSON(geojson, { interactive: false, coordsToLatLng: spot, style });

/** One of the routes of a scene's layer. */
export const layerRoute = ({ layer, layerQuery }, route) => withQuery(`${layer}/${route}`, { ...layerQuery });

/** Show the view `at`, which is "latitude,longitude,zoom", or else the whole cube. */
function showView(at) {
  const [lat, lon, zoom] = (at ?? "").split(",").map(Number);
  movedByPage = true;
  map.stop().invalidateSize();
  [lat, lon, zoom].every(Number.isFinite) ? map.setView([lat, lon], zoom, { animate: false }) : map.fitBounds(extent, { animate: false });
  movedByPage = false;
}

// A view that the user chose goes into the URL. So it can be shared, and it ends when another shipment is opened.
map.on("moveend", () => {
  if (movedByPage) return;
  const { lat, lng } = map.getCenter();
  shown.at = [lat.toFixed(5), lng.toFixed(5), map.getZoom()].join();
  go(link({ at: shown.at }), { replace: true });
});

new ResizeObserver(([{ contentRect }]) => contentRect.width && showView(shown.at)).observe(map.getContainer());

export function zoomTo(plot) {
  map.fitBounds(shape(plot).getBounds(), { maxZoom: 14, animate: false });
  map.getContainer().scrollIntoView({ block: "nearest" });
}

/** `layer` is the path of a layer's routes; `plots`, `region` and `best` are marks. Only what has changed is redrawn. */
export function drawMap(given) {
  const scene = { ...given, tiles: given.layer && layerRoute(given, "tiles/WebMercatorQuad/{z}/{x}/{y}.png") };
  const changed = (...names) => names.some((name) => scene[name] !== shown[name]);
  if (changed("countries")) drawCountries(scene.countries);
  if (changed("tiles", "plots")) map.closePopup();
  if (changed("at")) showView(scene.at);
  // Tiles that failed during an outage are not asked for again, so the layer is made anew after one.
  if (changed("tiles") || (changed("serverIsDown") && !scene.serverIsDown)) {
    tiles?.remove();
    tiles = scene.tiles ? L.tileLayer(scene.tiles, { bounds: tileBounds, className: "values" }).addTo(map) : null;
  }
  if (changed("plots", "region", "labelled")) drawMarks(scene);
  scene.online ? baseMap.addTo(map) : baseMap.remove();
  tiles?.setOpacity(scene.online ? 0.6 : 1);
  shown = scene;
}

/** Leaflet takes a string for HTML, so it is given elements. */
function element(content) {
  const box = document.createElement("div");
  render(content, box);
  return box;
}

function drawCountries(countries) {
  outlines.clearLayers();
  L.geoJSON(countries, { pane: "land", interactive: false, style: { stroke: false, fillColor: "#d8d8d4", fillOpacity: 1 } }).addTo(outlines);
  L.geoJSON(countries, { pane: "names", interactive: false, style: { color: "#6b746f", weight: 0.6, fill: false } }).addTo(outlines);
  for (const { name, label } of countries.features.map((country) => country.properties)) {
    const icon = L.divIcon({ html: element(name), className: "country", iconSize: [100, 14] });
    if (label) L.marker([label[1], label[0]], { icon, pane: "names", interactive: false, keyboard: false }).addTo(outlines);
  }
}

/** A `verdict` colours all the plots alike. */
function drawMarks({ run, plots = [], region, best, labelled, verdict }) {
  marks.clearLayers();
  for (const style of region ? [{ color: "white", weight: 3.5 }, { color: INK, weight: 1.5 }] : []) {
    shape(region, { ...style, fill: false }).addTo(marks);
  }
  const few = plots.length < 20;
  // The first plots matter most, so they are drawn last.
  for (const plot of plots.filter((each) => each.geometry).reverse()) {
    const about = plot.properties, color = COLOURS[verdict ?? about.verdict];
    shape(plot, { color, weight: 2, fillOpacity: about.kind === "plot" ? 0.3 : 0 }).addTo(marks);
    // A 4 ha plot is far smaller than a pixel, so it gets a dot too.
    const dot = { radius: few ? 7 : 4, weight: few ? 2 : 0.5, color: "white", fillColor: color, fillOpacity: 1, bubblingMouseEvents: false };
    const marker = L.circleMarker(spot([about.lon, about.lat]), dot).on("click", () => describePlot(run, plot)).addTo(marks);
    if (labelled && plots.length <= MOST_PLOTS_LABELLED) {
      marker.bindTooltip(element(`Claimed: ${about.plot_id}`), { permanent: true, direction: "top", offset: [0, -6] });
    }
  }
  if (best) {
    const ring = { radius: 5, weight: 2, color: INK, fillColor: "white", fillOpacity: 1, interactive: false };
    L.circleMarker(spot([best.lon, best.lat]), ring).bindTooltip(best.name, { permanent: true, direction: "bottom", offset: [0, 4] }).addTo(marks);
  }
}

/** Open a popup with an answer of the server, unless the map has moved on to something else meanwhile. */
async function popUp(at, url, show) {
  const { tiles, plots } = shown;
  const content = await request(url).then(show, problem);
  if (content && tiles === shown.tiles && plots === shown.plots) map.openPopup(element(content), at, { minWidth: 200 });
}

function describePlot(run, { id, properties: about }) {
  const open = (each) => linkAfresh({ run, shipment: each.shipment_id, sample: each.sample_id, row: each.row });
  const line = (each) => entry(open(each), [each.shipment_id, verdict(each.verdict)]);
  popUp(spot([about.lon, about.lat]), `${path`runs/${run}/queue`}?plot=${id}&limit=${MOST_SHIPMENTS_A_PLOT}`, ({ total, entries }) => html`
    <b>${about.plot_id}</b> <span class="quiet">${about.file}</span>
    ${paragraph("", about.reason)}
    ${forestCover(about) ? html`<p>${forestCover(about)} <span class="quiet">${server.forest_caveat}</span></p>` : null}
    <p class="quiet">Claimed by${total > entries.length ? ` ${total.toLocaleString("en")} shipments, most suspect first` : ""}:</p>
    ${entries.map(line)}`);
}

map.on("click", ({ latlng }) => {
  const { lng, lat } = latlng.wrap();
  if (!shown.layer) return;
  popUp(latlng, layerRoute(shown, `point/${lng},${lat}`), (point) => html`
    <div>${point.band_descriptions[0]}</div><b>${point.label}</b><div>${place(lng, lat)}</div>
    ${point.notes.map((note) => html`<div class="quiet">${note}</div>`)}`);
});
