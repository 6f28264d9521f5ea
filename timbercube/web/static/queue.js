// One batch's queue: its shipments most suspect first, or the samples that it located.

import { load, path, withQuery } from "./api.js";
import { findingsPanel } from "./findings.js";
import { loadList, pagedList, searchBox, shipmentFilters } from "./list.js";
import { html } from "./lit-html.js";
import { decided, paragraph, shownP, verdict, when } from "./parts.js";
import { chosenMap } from "./scenes.js";
import { go, link, NOTHING_OPEN } from "./state.js";

const opening = ({ shipment_id, sample_id, row }) => ({ ...NOTHING_OPEN, shipment: shipment_id, sample: sample_id, row });

export function queueView(state, run) {
  const base = path`runs/${run.name}`, screened = run.job === "screen";
  const { verdict, action, decision, supplier, shipment, sample, row } = state;
  const listed = loadList(`${base}/queue`, state, { verdict, action, decision, supplier });
  const isOpen = Boolean(shipment || sample || row);
  const found = isOpen ? load(withQuery(`${base}/findings`, { shipment, sample, row })) : {};
  // A link that holds only a row would open another sample once the run is redone, so it is given the ids.
  if (found.data && !shipment && !sample) go(link(opening({ ...found.data.sample, shipment_id: found.data.shipment?.shipment_id })), { replace: true });
  const record = found.data?.entry && load(path`shipments/${found.data.entry.id}`);

  const entries = listed.data?.entries.map((each) => ({
    opens: screened ? opening(each) : opening({ ...each, shipment_id: null }),
    current: screened ? isCurrentShipment(each, state, found.data) : each.row === Number(found.data?.sample.row ?? row),
    cells: screened ? shipmentCells(each) : sampleCells(each),
  }));
  const controls = [
    searchBox(screened ? "Id, supplier, plot or statement" : "Sample, shipment or supplier"),
    screened ? html`<div id="filters">${shipmentFilters(run.actions.map((name) => [name, name]), `${base}/suppliers`)}</div>` : null,
  ];
  return {
    isOpen,
    title: shipment ?? sample,
    entries,
    total: listed.data?.total,
    list: pagedList({ controls, listed, entries, noun: screened ? "shipment" : run.by, isOpen: Boolean(found.data) }),
    details: isOpen ? when(found, (data) => findingsPanel(data, run, record)) : paragraph("quiet", "Choose an entry of the list."),
    ...chosenMap(state, run, found.data),
  };
}

/** Until the findings have come, the URL tells, so that a held key walks on without waiting. */
const isCurrentShipment = (each, state, found) =>
  found ? each.rank === found.shipment.rank : each.shipment_id === state.shipment && each.row === Number(state.row);

const shipmentCells = (each) => [
  html`<b>${each.shipment_id}</b>`,
  verdict(each.verdict),
  html`<span class="quiet">${each.supplier}</span>`,
  shownP(each),
  // A shipment that passed may still need action.
  each.action === "none" ? null : html`<span class="action">${each.action}</span>`,
  decided(each.decision),
];

const sampleCells = (each) => [
  html`<b>${each.sample_id}</b>`,
  html`<span class="quiet">${each.lon === null ? "not placed" : each.one_origin === false ? "several origins" : each.off_map_dominates ? "off the map" : each.country}</span>`,
];
