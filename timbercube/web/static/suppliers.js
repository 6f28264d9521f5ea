// The suppliers of a run, and one supplier's page: its pooled verdict, its shipments over time and its joint origin.

import { load, path, withQuery } from "./api.js";
import { html, svg } from "./lit-html.js";
import { day, decided, entry, facts, MOST_PLOTS_DRAWN, pagedList, paragraph, pValue, searchBox, verdict, when } from "./parts.js";
import { link, linkAfresh } from "./state.js";

const CHART = { width: 320, left: 44, top: 8, bottom: 104, height: 122, smallest: 0.0001 };

export function suppliersView(state, run) {
  const base = path`runs/${run.name}`, { supplier, search, offset } = state;
  const listed = load(withQuery(`${base}/suppliers`, { search: search?.trim(), offset }));
  const own = `${base}/suppliers/${path`${supplier}`}`, found = supplier ? load(own) : {};
  const maps = found.data?.supplier.samples && run.has_maps ? [
    { name: "joint", label: "Joint origin", layer: `${own}/joint` },
    { name: "summed", label: "Its samples' origins", layer: `${own}/posterior` },
  ] : [];
  const map = maps.find(({ name }) => name === state.map) ?? maps[0];
  const entries = listed.data?.entries.map((each) => ({
    opens: { supplier: each.supplier },
    current: each.supplier === supplier,
    cells: [
      html`<b>${each.supplier}</b>`,
      verdict(each.verdict),
      html`<span class="quiet">${record(each)}</span>`,
      html`<span class="quiet">${pValue(each.q_text, "q")}</span>`,
    ],
  }));
  return {
    isOpen: Boolean(supplier),
    close: { supplier: null },
    entries,
    total: listed.data?.total,
    list: pagedList(state, searchBox(state, "Supplier"), listed, entries, "supplier"),
    details: supplier ? when(found, (data) => describeSupplier(data, run)) : paragraph("quiet", "Choose a supplier."),
    maps,
    scene: { name: map?.name, layer: map?.layer, run: run.name },
    claimed: found.data && load(withQuery(`${base}/plots.geojson`, { supplier, limit: MOST_PLOTS_DRAWN })),
  };
}

/** The verdict beside it weighs earlier batches too. */
const record = ({ shipments, rejected, earlier_shipments = 0, earlier_rejected = 0 }) =>
  `${rejected + earlier_rejected} of ${shipments + earlier_shipments} rejected${earlier_shipments ? " so far" : ""}`;

function describeSupplier({ supplier, finding, history, history_total }, run) {
  const open = (each) => linkAfresh({ run: each.run, shipment: each.shipment_id, row: each.row });
  const cells = (each) => [
    html`${each.shipment_id} ${decided(each.decision)}`,
    verdict(each.verdict),
    html`<span class="quiet">${day(each.date)} · ${each.run_title}</span>`,
    html`<span class="quiet">${pValue(each.p_text)}</span>`,
  ];
  return html`<section id="supplier">
    <h2>${supplier.supplier}</h2>
    <p class="headline">${verdict(supplier.verdict)} <span class="quiet">${pValue(supplier.q_text, "q")}</span></p>
    <p>${finding}</p>
    <h3>In this batch</h3>
    ${facts([
      ["Shipments", html`<a href=${linkAfresh({ run: run.name, supplier: supplier.supplier })}>${supplier.shipments}</a>`],
      ["Rejected", supplier.rejected],
      ["Not assessed", supplier.not_assessed],
      ["Samples", supplier.samples],
      ["Earlier shipments", supplier.earlier_shipments ? `${supplier.earlier_shipments}, ${supplier.earlier_rejected} rejected` : null],
    ])}
    <h3>Shipments over time, in all your batches</h3>
    ${chart(history.filter((each) => each.p_value !== null), run.alpha, open)}
    ${paragraph("quiet", history_total > history.length && `The latest ${history.length} of ${history_total.toLocaleString("en")}.`)}
    <div id="history">${history.toReversed().map((each) => entry(open(each), false, ...cells(each)))}</div>
  </section>`;
}

/** Each shipment's p-value, oldest first, on a logarithmic scale. */
function chart(shipments, alpha, open) {
  if (shipments.length < 2) return null;
  const { width, left, top, bottom, height, smallest } = CHART;
  const x = (index) => left + 6 + (index * (width - left - 12)) / (shipments.length - 1);
  const y = (p) => top + ((bottom - top) * Math.log(Math.max(p, smallest))) / Math.log(smallest);
  const level = (p) => svg`<line class=${p === alpha ? "alpha" : ""} x1=${left} x2=${width} y1=${y(p)} y2=${y(p)}/>
    <text x=${left - 4} y=${y(p) + 3} text-anchor="end">${p}</text>`;
  const dot = (each, index) => svg`<a href=${open(each)} tabindex="-1">
    <circle class=${each.verdict} cx=${x(index)} cy=${y(each.p_value)} r=${shipments.length > 60 ? 2.5 : 4}/>
    <title>${each.shipment_id}, ${day(each.date)}</title></a>`;
  return html`<svg class="chart" viewBox="0 0 ${width} ${height}" role="img" aria-label="The shipments' p-values, oldest first">
      ${[1, alpha, smallest].map(level)}${shipments.map(dot)}
      <text x=${left} y=${height - 3}>${day(shipments[0].date)}</text>
      <text x=${width} y=${height - 3} text-anchor="end">${day(shipments.at(-1).date)}</text>
    </svg>
    <p class="quiet">Each dot is a shipment's p-value, oldest first. The lower it lies, the worse the fit.</p>`;
}
