// The home page: each of the organisation's shipments as it stands now, whichever batches it came in.

import { load, path, withQuery } from "./api.js";
import { decisionForm } from "./decisions.js";
import { findingsPanel } from "./findings.js";
import { filter, loadList, pagedList, relist, searchBox, shipmentFilters, sorter } from "./list.js";
import { html } from "./lit-html.js";
import { day, decided, failure, formerVerdict, verdict, when } from "./parts.js";
import { chosenMap } from "./scenes.js";
import { go, linkAfresh, NOTHING_OPEN } from "./state.js";
import { standingNotices, timeline } from "./timeline.js";

export function registerView(state) {
  const { verdict, action, decision, supplier, from, to, changed, sort, id } = state;
  const filters = { verdict, action, decision, supplier, from, to, changed, sort };
  const listed = loadList("shipments", state, filters);
  const entries = listed.data?.entries.map((each) => ({ opens: { ...NOTHING_OPEN, id: each.id }, current: each.id === id, cells: cells(each) }));
  const isEmpty = listed.data?.total === 0 && !state.search && !Object.values(filters).some(Boolean);
  const actions = [["any", "needs any action"], ...(listed.data?.actions ?? []).map((name) => [name, name])];
  const controls = [
    searchBox("Id, supplier, plot or statement"),
    html`<div id="filters">
      ${shipmentFilters(actions, "suppliers")}
      ${dateFilter("from", from)} ${dateFilter("to", to)}
      ${filter("changed", [["true", "verdict changed"]], "Changed or not")}
    </div>`,
    downloads({ search: state.search?.trim(), ...filters }),
  ];
  return {
    isOpen: Boolean(id),
    fillsThePage: true,
    entries,
    total: listed.data?.total,
    list: pagedList({ controls, heading: isEmpty ? invitation() : heading(), listed, entries, noun: "shipment", isOpen: Boolean(id) }),
    ...(id ? openShipment(state) : {}),
  };
}

/** Its current result is a part of some run, which has its samples and maps. */
function openShipment(state) {
  const record = load(path`shipments/${state.id}`), shipment = record.data?.shipment;
  if (!shipment) return { details: when(record, () => null) };
  const base = path`runs/${shipment.run}`, run = load(base);
  const found = load(withQuery(`${base}/findings`, { shipment: shipment.shipment_id, sample: state.sample, row: state.row ?? shipment.row }));
  const title = shipment.shipment_id, error = run.error ?? found.error;
  if (shipment.withdrawn || error) return { title, details: withoutFindings(record.data, error) };
  return {
    title,
    simulated: run.data?.simulated,
    details: when(run, () => when(found, () => findingsPanel(found.data, run.data, record))),
    ...(run.data ? chosenMap(state, run.data, found.data) : {}),
  };
}

/** A shipment whose batch is damaged can still be decided on. */
const withoutFindings = (record, error) => html`
  <section id="shipment">
    <h2>Shipment ${record.shipment.shipment_id}</h2>
    ${record.shipment.withdrawn ? null : html`<p class="headline">${verdict(record.shipment.verdict)}</p>`}
    ${standingNotices(record)}
    ${failure(!record.shipment.damaged && error)}
  </section>
  ${record.shipment.withdrawn ? null : decisionForm(record)}
  ${timeline(record)}`;

const heading = () => html`<div id="heading" class="entry">
  <span>${sorter("shipment_id", "Shipment")}</span><span>${sorter("p_value", "Verdict")}</span>
  <span>${sorter("supplier", "Supplier")}</span><span>${sorter("date", "Date")}</span>
  <span>${sorter("urgency", "Action")}</span><span>Decision</span>
</div>`;

const invitation = () => html`<p id="invitation">The register is empty. It will list each shipment that you screen.
  <a class="button main" href=${linkAfresh({ view: "new" })}>Screen a first batch</a></p>`;

const cells = (each) => [
  html`<b>${each.shipment_id}</b>`,
  html`${verdict(each.verdict)} ${formerVerdict(each) ? html`<span class="quiet was">was ${verdict(formerVerdict(each))}</span>` : null}`,
  html`<span class="quiet">${each.supplier}</span>`,
  html`<span class="quiet">${day(each.date)}</span>`,
  each.action === "none" ? null : html`<span class="action">${each.action}</span>`,
  html`${decided(each.decision)} ${badge(each.fresh_look && "needs a fresh look")} ${badge(each.damaged && "damaged")}`,
];

const badge = (text) => (text ? html`<span class="badge hold">${text}</span>` : null);

/** A year that is still being typed, such as 0020, gives a date too, so only the box's own range counts. */
function dateFilter(name, value) {
  const change = ({ target }) => target.validity.valid && go(relist({ [name]: target.value }));
  return html`<label class="dated"><span class="capital quiet">${name}</span>
    <input type="date" min="1990-01-01" max="2999-12-31" .value=${value ?? ""} @change=${change}></label>`;
}

function downloads(filters) {
  const period = { from: filters.from, to: filters.to };
  const both = (name, values) => html`<a href=${withQuery(`${name}.xlsx`, values)} aria-label="${name}.xlsx" download>Excel</a>,
    <a href=${withQuery(`${name}.csv`, values)} aria-label="${name}.csv" download>CSV</a>`;
  return html`<p id="register-downloads" class="quiet">Download this list: ${both("shipments", filters)}.
    ${period.from || period.to ? "The decisions made between these dates" : "All decisions"}: ${both("decisions", period)}.</p>`;
}
