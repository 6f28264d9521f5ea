// The list of an organisation's batches, one batch's notes, downloads and tables, and the log.

import { load, path, refresh, request, server, withQuery } from "./api.js";
import { filter, loadList, PAGE_ROWS, pager, relist, searchBox, sorter } from "./list.js";
import { html } from "./lit-html.js";
import { choice, count, decided, failure, moment, paragraph, problem, tally, when } from "./parts.js";
import { go, linkAfresh, redraw } from "./state.js";

const JOBS = { screen: "Screening", locate: "Locating", compare: "Comparison", plan: "Sampling plan" };
const FILES = { "report.html": "Report", "results.xlsx": "Workbook" };
const LOGGED = { result: "added", withdrawn: "withdrew", purged: "erased" };
// What came of the last request to withdraw, purge or screen again: `{ subject, busy, answer, error }`.
let attempt = {};

const origin = (run) => `${JOBS[run.job]}, ${moment(run.created)}${run.user ? `, by ${run.user}` : ""}`;
const batchLink = (run, title) => html`<a href=${linkAfresh({ view: "batch", run })}>${title}</a>`;

/** Make a request that changes the register, and then show the page as it now is. */
async function change(subject, url, method) {
  attempt = { subject, busy: true };
  redraw();
  const outcome = await request(url, { method }).then((answer) => ({ answer }), (error) => ({ error }));
  await refresh(/^runs/);
  attempt = { subject, ...outcome };
  redraw();
  return !outcome.error;
}

export function batchesView({ offset, withdrawn }) {
  // One more than a page tells whether there is a next one.
  const listed = load(withQuery("runs", { limit: PAGE_ROWS + 1, offset, withdrawn }));
  const card = (run) => html`<a class="card" href=${linkAfresh({ view: "batch", run: run.name })}>
    <b>${run.title}</b>
    ${run.withdrawn ? html`<span class="badge hold">withdrawn</span>` : null} ${run.damaged ? html`<span class="badge refuse">damaged</span>` : null}
    <span class="quiet">${origin(run)}</span>
    <span>${outcome(run)}</span>
  </a>`;
  return html`
    <h2>Batches</h2>
    <p class="buttons">${filter("withdrawn", [["true", "With the withdrawn ones"]], "Those that count")}</p>
    ${when(listed, (runs) => html`
      ${runs.length ? null : html`<p>There are none. <a href=${linkAfresh({ view: "new" })}>Start one.</a></p>`}
      <div id="batches">${runs.slice(0, PAGE_ROWS).map(card)}</div>
      ${pager((Number(offset) || 0) + runs.length)}`)}
    ${server.is_operator ? screenAgain() : null}`;
}

function screenAgain() {
  const { busy, answer, error } = attempt.subject === "again" ? attempt : {};
  return html`<h3>After a new cube</h3>
    <p>Screen every organisation's shipments again on ${server.cube}. Their earlier results stay in their timelines.</p>
    <p class="buttons"><button ?disabled=${busy} @click=${() => change("again", "screen-again", "POST")}>${busy ? "Working…" : "Screen the register again"}</button></p>
    ${problem(error)}
    ${answer ? html`<p id="again">${count(answer.shipments, "shipment")} screened again, and ${count(answer.changed, "verdict")} changed.
      <a href=${linkAfresh({ changed: "true" })}>See your own that changed</a></p>` : null}`;
}

/** The list of batches has only a screening's `shipments`; one batch has the `counts` of any job. */
function outcome({ job, shipments, counts, samples, by }) {
  if (job === "screen") return tally("shipment", shipments);
  if (!counts) return count(samples, by);
  return counts.shipments ? tally("shipment", counts.shipments) : tally(by, counts.samples);
}

/** `answer` is that of /runs/{run}. A damaged batch has none, but can still be withdrawn. */
export function batchView(state, answer) {
  if (answer.status === 409) return html`${failure(answer.error)}${removal({ name: state.run, title: "this batch" })}`;
  return when(answer, (run) => html`
    <h2>${run.title}</h2>
    <p class="quiet">${origin(run)}. Reference map: ${run.cube}.</p>
    <p id="outcome">${outcome(run)}</p>
    <p class="buttons">
      ${run.has_queue ? html`<a class="button main" href=${linkAfresh({ run: run.name })}>Open the ${run.job === "screen" ? "queue" : "maps"}</a>` : null}
      ${run.inputs.length && !run.withdrawn ? html`<a class="button" href=${linkAfresh({ view: "new", replaces: run.name })}>Correct and replace</a>` : null}
    </p>
    ${paragraph("notice", run.columns_ignored.length && `These columns were not used: ${run.columns_ignored.join(", ")}.`)}
    ${run.notes.map((note) => paragraph("notice", note))}
    <h3>Download</h3>
    <p id="downloads" class="buttons">${run.files.map((name) => html`<a class="button" href=${path`runs/${run.name}/files/${name}`} target="_blank">${FILES[name] ?? name}</a>`)}</p>
    <h3>Tables</h3>
    ${table(state, run)}
    ${run.kind !== "again" ? removal(run) : null}`);
}

/** Why a batch's results are not all current. It stands above each of the batch's views. */
export function batchNotice({ withdrawn, replaced_by, superseded }) {
  if (withdrawn) {
    return html`<p id="batch-notice" class="notice">${withdrawn.user} withdrew this batch on ${moment(withdrawn.time)}, and it counts in no verdict.
      ${withdrawn.note ? `The reason: ${withdrawn.note}` : ""} ${replaced_by ? batchLink(replaced_by, "Open the batch that replaced it") : null}</p>`;
  }
  return superseded ? html`<p id="batch-notice" class="notice">Later results supersede this batch for ${count(superseded, "shipment")}.
    <a href=${linkAfresh({ view: "register" })}>The register has them as they stand now.</a></p>` : null;
}

function table(state, run) {
  const name = run.tables.includes(state.table) ? state.table : run.tables[0];
  const listed = loadList(path`runs/${run.name}/tables/${name}`, state, { sort: state.sort });
  return html`
    <p class="buttons">
      ${choice("Table", run.tables.map((each) => [each, each]), name, (table) => go(relist({ table, sort: null })))}
      ${searchBox("Search this table", { opens: false })}
      <span class="quiet">${listed.data ? count(listed.data.total, "row") : ""}</span>
    </p>
    <div class="scrolls">${when(listed, ({ columns, rows }) => html`<table id="table">
      <tr>${columns.map((column) => html`<th>${sorter(column, column)}</th>`)}</tr>
      ${rows.map((row) => html`<tr>${row.map(cell)}</tr>`)}
    </table>`)}</div>
    ${listed.data ? pager(listed.data.total) : null}`;
}

function cell(value) {
  if (typeof value === "boolean") return html`<td>${value ? "yes" : "no"}</td>`;
  if (typeof value === "number") {
    const digits = Math.abs(value) < 1000 ? { maximumSignificantDigits: 5 } : { maximumFractionDigits: 0 };
    return html`<td class="number">${value > 0 && value < 0.0001 ? "under 0.0001" : value.toLocaleString("en", digits)}</td>`;
  }
  return html`<td class=${value?.length > 40 ? "long" : ""}>${value}</td>`;
}

function removal(run) {
  const { busy, error } = attempt.subject === run.name ? attempt : {}, route = path`runs/${run.name}`;
  async function withdraw(event) {
    event.preventDefault();
    const reason = event.target.elements.reason.value;
    // A damaged batch has no page to show that it is withdrawn.
    if ((await change(run.name, withQuery(route, { reason }), "DELETE")) && !run.job) go(linkAfresh({ view: "batches" }));
  }
  async function purge() {
    if (!confirm(`Erase ${run.title} with its files? This cannot be undone.`)) return;
    if (await change(run.name, `${route}?purge=true`, "DELETE")) go(linkAfresh({ view: "batches" }), { replace: true });
  }
  return html`
    ${run.withdrawn ? null : html`<h3>Withdraw</h3>
      <p>A withdrawn batch counts in no verdict. It is kept with its decisions, and the log says who withdrew it and why.</p>
      <form class="buttons" @submit=${withdraw}>
        <input name="reason" aria-label="Reason" placeholder="Why?" size="40" maxlength="1000" required>
        <button class="danger" ?disabled=${busy}>Withdraw this batch</button>
      </form>`}
    ${server.is_operator ? html`<p><button class="danger" ?disabled=${busy} @click=${purge}>Erase it for good</button></p>` : null}
    ${problem(error)}`;
}

export function logView(state) {
  const line = (each) => html`<tr>
    <td>${moment(each.time)}</td>
    <td>${each.user}</td>
    <td>${each.decision ? html`${decided(each.decision)} ${each.shipment_id}` : html`${LOGGED[each.kind]} ${batchLink(each.run, each.run_title)}`}</td>
    <td class="note">${each.note}</td>
  </tr>`;
  return html`<h2>Log</h2>${when(loadList("log", state), ({ entries, total }) => html`
    <table id="log"><tr><th>When</th><th>Who</th><th>What</th><th>Note</th></tr>${entries.map(line)}</table>
    ${pager(total)}`)}`;
}
