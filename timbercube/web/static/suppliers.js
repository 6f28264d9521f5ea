// The organisation's suppliers as they stand now: each one's pooled verdict, its shipments over time and its joint origin.

import { load, path, withQuery } from "./api.js";
import { loadList, pagedList, searchBox } from "./list.js";
import { html, svg } from "./lit-html.js";
import { day, decided, entry, facts, MOST_PLOTS_DRAWN, paragraph, pValue, shownP, verdict, when } from "./parts.js";
import { linkAfresh } from "./state.js";

const CHART = { width: 320, left: 44, top: 8, bottom: 104, height: 122, smallest: 0.0001 };

export function suppliersView(state) {
  const { supplier } = state, listed = loadList("suppliers", state);
  const found = supplier ? load(path`suppliers/${supplier}`) : {};
  // The maps are of the latest batch that holds the supplier.
  const run = found.data?.run ? load(path`runs/${found.data.run}`).data : null;
  const own = run && path`runs/${run.name}/suppliers/${supplier}`;
  const maps = run?.has_maps && run.samples ? [
    { name: "joint", label: "Joint origin, in its latest batch", layer: `${own}/joint` },
    { name: "summed", label: "Its samples' origins, in its latest batch", layer: `${own}/posterior` },
  ] : [];
  const map = maps.find(({ name }) => name === state.map) ?? maps[0];
  const entries = listed.data?.entries.map((each) => ({
    opens: { supplier: each.supplier, at: null },
    current: each.supplier === (found.data?.supplier.supplier ?? supplier),
    cells: [
      html`<b>${each.supplier}</b>`,
      verdict(each.verdict),
      html`<span class="quiet">${each.rejected} of ${each.shipments} rejected</span>`,
      html`<span class="quiet">${pValue(each.q_text, "q")}</span>`,
    ],
  }));
  return {
    isOpen: Boolean(supplier),
    title: supplier,
    entries,
    total: listed.data?.total,
    list: pagedList({ controls: searchBox("Supplier"), listed, entries, noun: "supplier", isOpen: Boolean(found.data) }),
    details: supplier ? when(found, (data) => describeSupplier(data, run)) : paragraph("quiet", "Choose a supplier."),
    maps,
    scene: { name: map?.name, layer: map?.layer, run: run?.name },
    claimed: run && load(withQuery(path`runs/${run.name}/plots.geojson`, { supplier, limit: MOST_PLOTS_DRAWN })),
  };
}

function describeSupplier({ supplier, finding, history, history_total }, run) {
  const open = ({ id }) => linkAfresh({ supplier: supplier.supplier, id });
  const cells = (each) => [
    html`${each.shipment_id} ${decided(each.decision)}`,
    verdict(each.verdict),
    html`<span class="quiet">${day(each.date)} · ${each.run_title}</span>`,
    shownP(each),
  ];
  return html`<section id="supplier">
    <h2>${supplier.supplier}</h2>
    <p class="headline">${verdict(supplier.verdict)} <span class="quiet">${pValue(supplier.q_text, "q")}</span></p>
    <p>${finding}</p>
    ${facts([
      ["Shipments", html`<a href=${linkAfresh({ supplier: supplier.supplier })}>${supplier.shipments}</a>`],
      ["Rejected", supplier.rejected],
      ["Not assessed", supplier.not_assessed],
      ["Changed after a rejection", supplier.changed_after_rejection],
      ["Could not be tested", supplier.untestable],
      ["Samples", supplier.samples],
      ["Reference map", run?.cube],
    ])}
    <h3>Shipments over time</h3>
    ${run ? chart(history.filter((each) => each.p_value !== null), run.alpha, open) : null}
    ${paragraph("quiet", history_total > history.length && `The latest ${history.length} of ${history_total.toLocaleString("en")}.`)}
    <div id="history">${history.toReversed().map((each) => entry(open(each), cells(each)))}</div>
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
