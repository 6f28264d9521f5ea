// The list of an organisation's batches, and one batch's notes, downloads and tables.

import { load, path, refresh, request, withQuery } from "./api.js";
import { html } from "./lit-html.js";
import { choice, count, moment, pager, paragraph, problem, spaced, verdict, VERDICTS, when } from "./parts.js";
import { go, link, linkAfresh, redraw } from "./state.js";

const JOBS = { screen: "Screening", locate: "Locating", compare: "Comparison", plan: "Sampling plan" };
const FILES = { "report.html": "Report", "results.xlsx": "Workbook" };
let refusal = null;

export const batchesView = (runs) => html`
  <h2>Batches</h2>
  ${runs.length ? null : html`<p>There are none yet. <a href=${linkAfresh({ view: "new" })}>Start one.</a></p>`}
  <div id="batches">${runs.map((run) => html`<a class="card" href=${linkAfresh({ view: "batch", run: run.name })}>
    <b>${run.title}</b>
    <span class="quiet">${origin(run)}</span>
    <span>${outcome(run)}</span>
  </a>`)}</div>`;

export const origin = (run) => `${JOBS[run.job]}, ${moment(run.created)}${run.user ? `, by ${run.user}` : ""}`;

/** The list of batches has only a screening's `shipments`; one batch has the `counts` of any job. */
function outcome({ job, shipments, counts, samples, by }) {
  const tally = (noun, numbers, names, show) => html`<span class="capital">${noun}s:</span>
    ${names.map((name, index) => html`${index ? ", " : ""}${numbers[name].toLocaleString("en")}&nbsp;${show(name)}`)}`;
  if (job === "screen") return tally("shipment", shipments, VERDICTS, verdict);
  if (!counts) return count(samples, by);
  const numbers = counts.shipments ?? counts.samples;
  return tally(counts.shipments ? "shipment" : by, numbers, Object.keys(numbers), spaced);
}

export function batchView(state, run) {
  const file = (name) => path`runs/${run.name}/files/${name}`;
  return html`
    <h2>${run.title}</h2>
    <p class="quiet">${origin(run)}</p>
    <p id="outcome">${outcome(run)}</p>
    ${run.has_queue ? html`<p class="buttons"><a class="button main" href=${linkAfresh({ run: run.name })}>Open the ${run.job === "screen" ? "queue" : "maps"}</a></p>` : null}
    ${paragraph("notice", run.columns_ignored.length && `These columns were not used: ${run.columns_ignored.join(", ")}.`)}
    ${run.notes.map((note) => paragraph("notice", note))}
    <h3>Download</h3>
    <p id="downloads" class="buttons">${run.files.map((name) => html`<a class="button" href=${file(name)} target="_blank">${FILES[name] ?? name}</a>`)}</p>
    <h3>Tables</h3>
    ${table(state, run)}
    ${run.stored ? html`<h3>Delete</h3><p class="buttons"><button class="danger" @click=${() => remove(run)}>Delete this batch</button></p>` : null}
    ${problem(refusal?.run === run.name ? refusal.error : null)}`;
}

function table(state, run) {
  const name = run.tables.includes(state.table) ? state.table : run.tables[0];
  return html`
    ${choice("Table", run.tables.map((each) => [each, each]), name, (table) => go(link({ table, offset: null })))}
    ${when(load(withQuery(path`runs/${run.name}/tables/${name}`, { offset: state.offset })), ({ columns, rows, total }) => html`
      <div class="scrolls"><table id="table">
        <tr>${columns.map((column) => html`<th>${column}</th>`)}</tr>
        ${rows.map((row) => html`<tr>${row.map(cell)}</tr>`)}
      </table></div>
      ${pager(state, total)}`)}`;
}

function cell(value) {
  if (typeof value === "boolean") return html`<td>${value ? "yes" : "no"}</td>`;
  if (typeof value === "number") {
    const digits = Math.abs(value) < 1000 ? { maximumSignificantDigits: 5 } : { maximumFractionDigits: 0 };
    return html`<td class="number">${value > 0 && value < 0.0001 ? "under 0.0001" : value.toLocaleString("en", digits)}</td>`;
  }
  return html`<td class=${value?.length > 40 ? "long" : ""}>${value}</td>`;
}

async function remove(run) {
  if (!confirm(`Delete "${run.title}" for everyone in your organisation, with its inputs and decisions? This cannot be undone.`)) return;
  try {
    await request(path`runs/${run.name}`, { method: "DELETE" });
    await refresh(/^runs$/);
    go(linkAfresh({ view: "batches" }), { replace: true });
  } catch (error) {
    refusal = { run: run.name, error };
    redraw();
  }
}
