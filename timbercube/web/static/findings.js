// The panel that tells what was found: the shipment, the open sample, the decision and the timeline.

import { path, server, withQuery } from "./api.js";
import { decisionForm } from "./decisions.js";
import { html } from "./lit-html.js";
import { zoomTo } from "./map.js";
import { count, entry, facts, figure, forestCover, paragraph, percent, place, shownP, verdict, when } from "./parts.js";
import { link, linkAfresh, state } from "./state.js";
import { standingNotices, timeline } from "./timeline.js";

const MOST_PLOTS_LISTED = 30;
const MOST_FAULTS_LISTED = 5;
const OFF_MAP = "This wood probably grew off the mapped ground. A map of its origin always has a peak somewhere, so do not read this one as where it grew.";

const given = (value, show) => ((value ?? "") === "" ? null : show(value));

/** `record` is the answer of /shipments/{id}, if the register has the shipment. A decision is made only on its current result. */
export function findingsPanel(found, run, record) {
  const { shipment, namesakes } = found, current = record?.data?.shipment;
  const isCurrent = current?.run === run.name && !current.withdrawn;
  return html`
    ${paragraph("notice", namesakes && !state().id && `${count(namesakes + 1, "row")} of this run share this id. Check that this is the one you mean.`)}
    ${current && !isCurrent ? superseded(current) : null}
    ${shipment ? describeShipment(found, run, isCurrent && record.data) : null}
    ${describeSample(found, run)}
    ${record ? when(record, (data) => [isCurrent ? decisionForm(data) : null, timeline(data)]) : null}
    ${describeFigures(found)}`;
}

const superseded = ({ id, verdict: now, withdrawn }) => html`<p id="superseded" class="notice">
  ${withdrawn ? "This result is withdrawn." : html`<b>This result is superseded.</b> The shipment is now ${verdict(now)}.`}
  <a href=${linkAfresh({ id })}>Open it in the register</a></p>`;

/** `record` is given if this is the shipment's current result. */
function describeShipment({ shipment, sample, siblings }, run, record) {
  const route = (name) => withQuery(path`runs/${run.name}/shipments/${shipment.shipment_id}/${name}`, { row: sample.row });
  const open = (each) => link({ shipment: state().id ? null : shipment.shipment_id, sample: each.sample_id, row: each.row });
  const cells = (each) => [html`${each.sample_id} <span class="quiet">${each.earlier ? "from an earlier batch" : ""}</span>`, html`${shownP(each)} ${verdict(each.verdict)}`];
  // The open sample tells its own fault, but the one to correct may be another's.
  const faults = [...new Set(siblings.map((each) => each.fault))].filter((fault) => !`${shipment.finding} ${sample.reason}`.includes(fault)).slice(0, MOST_FAULTS_LISTED);
  return html`<section id="shipment">
    <h2>Shipment ${shipment.shipment_id}</h2>
    <p class="headline">${verdict(shipment.verdict)} ${shownP(shipment)}</p>
    <p>${shipment.finding}</p>
    ${record ? standingNotices(record) : null}
    ${paragraph("notice", shipment.flags)}
    ${faults.map((fault) => paragraph("notice", fault))}
    ${facts([
      ["Action", html`<b>${shipment.action}</b>`],
      ["Supplier", shipment.supplier && html`<a href=${linkAfresh({ view: "suppliers", supplier: shipment.supplier })}>${shipment.supplier}</a>`],
      ["Statement", shipment.reference],
      ["Date", shipment.date],
      ["Volume", given(shipment.volume, (volume) => `${figure(volume)} m³`)],
      ["Reference map", run.cube],
    ])}
    ${paragraph("quiet", shipment.among_batch)}
    <p class="buttons">
      <a class="button" href=${route("evidence.html")} target="_blank">Evidence page</a>
      <a class="button" href=${route("case.zip")} target="_blank">Case file</a>
      ${record ? html`<a class="button" href=${linkAfresh({ view: "new", adds: record.shipment.id })} title="More results, or a corrected file">Add files</a>` : null}
    </p>
    ${shipment.samples > 1 ? html`
      <h3>Its samples, each on its own</h3>
      <div id="siblings">${siblings.map((each) => entry(open(each), cells(each), each.row === sample.row))}</div>
      ${paragraph("quiet", shipment.samples > siblings.length && `The ${siblings.length} most doubtful are listed. Search the batch's queue for any other.`)}` : null}
  </section>`;
}

function describeSample({ sample, shipment, region }, run) {
  return html`<section id="sample">
    ${shipment ? html`<h3>${shipment.samples ? `Sample ${sample.sample_id}` : "No sample"}</h3>` : html`<h2>${sample.sample_id}</h2>`}
    ${shipment?.samples > 1 ? html`<p>On its own: ${verdict(sample.verdict)} ${shownP(sample)}</p>` : null}
    ${paragraph("", sample.reason)}
    ${paragraph("notice", sample.off_map_dominates && OFF_MAP)}
    ${paragraph("notice", !region && shipment?.samples !== 0 && (run.has_maps ? "This sample has no map." : "The cube that this batch was made on is no longer here, so it has no maps."))}
    ${paragraph("notice", !shipment?.flags.includes(sample.flags) && sample.flags)}
    ${paragraph("", sample.species_reason && `Species, from photographs: ${sample.species_reason}`)}
  </section>`;
}

function describeFigures({ sample, shipment, plots }) {
  const listed = plots.slice(0, MOST_PLOTS_LISTED);
  return html`<section id="figures">
    ${shipment?.samples ? html`<h3>More on sample ${sample.sample_id}</h3>` : null}
    ${facts([
      ["Genus", sample.genus],
      ["Supplier", shipment ? null : sample.supplier],
      ["Map ruled out", given(sample.ruled_out, percent)],
      ["Claim within reach", given(sample.covered, percent)],
      ["Estimate", given(sample.lon, (lon) => place(lon, sample.lat))],
      ["Likeliest country", given(sample.country, (name) => `${name} (${percent(sample.country_probability)})`)],
      ["Ground not ruled out", given(sample.region_km2, (area) => `${figure(area)} km²`)],
      ["Off the map", given(sample.off_map, percent)],
      ["Samples used", given(sample.samples_used, (used) => `${used} of ${sample.samples}`)],
      ["Analytes used", shipment?.samples === 0 ? null : sample.analytes_used],
      ["Row", sample.row],
    ])}
    ${paragraph("quiet", sample.watched)}
    ${listed.length ? html`<h3>Claimed ground</h3>${listed.map(describeClaim)}` : null}
    ${paragraph("quiet", listed.some((plot) => forestCover(plot.properties)) && server.forest_caveat)}
    ${paragraph("quiet", sample.plots_claimed > listed.length && `The best-fitting ${listed.length} of ${sample.plots_claimed} are listed, and ${plots.length} are drawn.`)}
  </section>`;
}

const describeClaim = (plot) => html`
  <button class="entry" title="Zoom to it" @click=${() => plot.geometry && zoomTo(plot)}>
    <span>${plot.properties.plot_id}</span>${verdict(plot.properties.verdict)}
    <span class="quiet">${plot.properties.file}</span>${shownP(plot.properties)}
    <span class="quiet whole">${forestCover(plot.properties)}</span>
  </button>`;
