// The review view: a run's queue, the open shipment or sample, and its map.

import { load, path, withQuery } from "./api.js";
import { describeFindings } from "./findings.js";
import { html } from "./lit-html.js";
import { choice, DECIDED, decided, MOST_PLOTS_DRAWN, pagedList, paragraph, pValue, searchBox, spaced, verdict, VERDICTS, when } from "./parts.js";
import { go, link, NOTHING_OPEN } from "./state.js";

const MOST_SUPPLIERS_OFFERED = 1000;

/** What opens an entry of the queue, or one of a shipment's samples. */
export const opening = ({ shipment_id, sample_id, row }) => ({ ...NOTHING_OPEN, shipment: shipment_id, sample: sample_id, row });

export function queueView(state, run) {
  const base = path`runs/${run.name}`, screened = run.job === "screen";
  const { search, verdict, action, decision, supplier, offset, shipment, sample, row } = state;
  const listed = load(withQuery(`${base}/queue`, { search: search?.trim(), verdict, action, decision, supplier, offset }));
  const isOpen = Boolean(shipment || sample || row);
  const found = isOpen ? load(withQuery(`${base}/findings`, { shipment, sample, row })) : {};
  // A link that holds only a row would open another sample once the run is redone, so it is given the ids.
  if (found.data && !shipment && !sample) go(link(opening({ ...found.data.sample, shipment_id: found.data.shipment?.shipment_id })), { replace: true });

  const maps = offeredMaps(base, run, found.data);
  const map = maps.find(({ name }) => name === state.map) ?? maps[0];
  const entries = listed.data?.entries.map((each) => ({
    opens: screened ? opening(each) : opening({ ...each, shipment_id: null }),
    current: screened ? isCurrentShipment(each, state, found.data) : each.row === Number(found.data?.sample.row ?? row),
    cells: screened ? shipmentCells(each) : sampleCells(each),
  }));
  const controls = [searchBox(state, "Sample, shipment or supplier"), screened ? filters(state, run, base) : null];
  return {
    isOpen,
    close: NOTHING_OPEN,
    entries,
    total: listed.data?.total,
    list: pagedList(state, controls, listed, entries, screened ? "shipment" : run.by),
    details: isOpen ? when(found, (data) => describeFindings(data, run)) : paragraph("quiet", "Choose an entry of the list."),
    maps,
    scene: { ...map.scene, name: map.name, run: run.name },
    claimed: map.claimed && load(map.claimed),
  };
}

/** Until the findings have come, the URL tells, so that a held key walks on without waiting. */
const isCurrentShipment = (each, state, found) =>
  found ? each.rank === found.shipment.rank : each.shipment_id === state.shipment && each.row === Number(state.row);

const shipmentCells = (each) => [
  html`<b>${each.shipment_id}</b> ${decided(each.decision)}`,
  verdict(each.verdict),
  html`<span class="quiet">${each.supplier}</span>`,
  html`<span class="quiet">${pValue(each.p_text)}</span>`,
  // A shipment that passed may still need action.
  ...(each.action === "none" ? [] : [html`<span class="action">${each.action}</span>`]),
];

const sampleCells = (each) => [
  html`<b>${each.sample_id}</b>`,
  html`<span class="quiet">${each.lon === null ? "not placed" : each.one_origin === false ? "several origins" : each.off_map_dominates ? "off the map" : each.country}</span>`,
];

function filters(state, run, base) {
  const suppliers = load(`${base}/suppliers?limit=${MOST_SUPPLIERS_OFFERED}`).data?.entries.map((each) => each.supplier) ?? [];
  const filter = (name, options) => {
    const known = !state[name] || options.some(([value]) => value === state[name]);
    const all = [["", `Any ${name}`], ...options, ...(known ? [] : [[state[name], state[name]]])];
    return choice(`Filter by ${name}`, all, state[name], (value) => go(link({ [name]: value, offset: null })));
  };
  return html`<div id="filters">
    ${filter("verdict", VERDICTS.map((name) => [name, spaced(name)]))}
    ${filter("action", run.actions.map((name) => [name, name]))}
    ${filter("decision", [["none", "undecided"], ...Object.entries(DECIDED)])}
    ${filter("supplier", suppliers.sort().map((name) => [name, name]))}
  </div>`;
}

/** The maps to choose from. Only a sample's own maps carry its outline and its best fit. */
function offeredMaps(base, run, found) {
  const { sample, shipment, region, plots } = found ?? {}, maps = [];
  const claimedBy = (filter) => (run.job === "screen" ? withQuery(`${base}/plots.geojson`, { ...filter, limit: MOST_PLOTS_DRAWN }) : null);
  if (region) {
    const [lon, lat, name] = shipment ? [sample.best_lon, sample.best_lat, "Best fit"] : [sample.lon, sample.lat, "Estimate"];
    const marks = { plots, region, best: lon !== null && !sample.off_map_dominates && sample.one_origin !== false && { lon, lat, name }, labelled: true };
    const own = (kind) => ({ ...marks, layer: `${base}/rows/${sample.row}/${kind}` });
    const groups = [["shipment", "Shipment", sample.shipment_id], ["supplier", "Supplier", sample.supplier]];
    const subject = run.by === "sample" ? "Sample" : "Its samples together";
    maps.push({ name: "posterior", label: `${subject}: likely origin`, scene: own("posterior") });
    maps.push({ name: "region", label: `${subject}: ground not ruled out`, scene: own("region") });
    for (const [group, label, id] of run.by === "sample" ? groups : []) {
      const layer = (kind) => ({ layer: `${base}/${group}s/${path`${id}`}/${kind}` }), claimed = claimedBy({ [group]: id });
      if (id) maps.push({ name: group, label: `${label}: its samples' origins`, scene: layer("posterior"), claimed });
      if (id) maps.push({ name: `${group}-joint`, label: `${label}: joint origin`, scene: layer("joint"), claimed });
    }
  } else {
    maps.push({ name: "posterior", label: found ? "Claimed ground" : "Countries only", scene: { plots, labelled: true } });
  }
  if (run.job === "screen") maps.push({ name: "plots", label: "All claimed plots", claimed: claimedBy({}) });
  return maps;
}
