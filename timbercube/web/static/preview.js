// What would come of a new batch's files, with a way to correct how each table and column is read.

import { serverIsDown } from "./api.js";
import { FIELDS } from "./fields.js";
import { html } from "./lit-html.js";
import { choice, count, csv, failure, paragraph, tally, when } from "./parts.js";

const PLOT_MEANINGS = ["plot_id", "shipment_id", "country", "area", "lon", "lat", "outline", "ignore"];
const TABLE_MEANINGS = { rows: "one on each row", columns: "one in each column", ignore: "not read" };
const MOST_COLUMNS_LISTED = 300;
const UNITS = ["mg/kg", "µg/kg", "g/kg", "%", "‰"];

/** `expected` is the id of a shipment that the files should name. */
export function describePreview(draft, expected) {
  const { preview, lacking } = draft;
  if (!preview) {
    const needs = lacking.map((names) => names.map((name) => `“${FIELDS[name].label}”`).join(" or ")).join(", and ");
    return paragraph("quiet", `Give ${needs}. This then shows what is read, and all that is wrong with it.`);
  }
  if (preview.error?.outage && !serverIsDown) draft.readAgain();
  return html`<h3>What was read</h3>${setAside(draft)}${when({ data: preview.data, error: preview.error?.message }, (read) => html`
    ${failure(read.error)}
    <p id="read">${summary(read)}</p>
    ${read.counts.shipments ? html`<p id="foreseen">${tally("shipment", read.counts.shipments)}. Nothing is kept yet.</p>` : null}
    ${paragraph("error", expected && lacks(read, expected) && `These files do not name shipment ${expected}, so they will not add to it. Check their shipment column.`)}
    ${[...read.problems, ...read.notes].map((problem) => paragraph("notice", problem))}
    ${read.tables.map((table) => describeTable(table, read, draft))}
    ${draft.isGiven("plots") ? plotColumns(draft) : null}
    ${read.corrections.length ? html`<p><a href=${saved(read.corrections)} download="columns.csv">Save these corrections</a>
      <span class="quiet">to give next time as "Column meanings".</span></p>` : null}
    <datalist id="units">${UNITS.map((unit) => html`<option value=${unit}></option>`)}</datalist>`)}`;
}

/** On a phone the preview lies below the fields, out of sight of the button that sends them. */
export function linkToPreview(preview) {
  const read = preview?.data;
  if (!read) return null;
  const hasUnused = ({ columns }) => columns.some(({ meaning }) => !meaning);
  const warnings = Boolean(read.error) + read.problems.length + read.notes.length + read.tables.filter(hasUnused).length;
  return html`<p id="to-preview"><button type="button" class="link" @click=${() => document.getElementById("preview").scrollIntoView()}>
    Check what was read${warnings ? `: ${count(warnings, "warning")}` : ""}</button></p>`;
}

const summary = ({ samples, shipments, plots }) =>
  [[samples, "sample"], [shipments, "shipment"], [plots, "claimed plot"]].filter(([number]) => number).map(([number, noun]) => count(number, noun)).join(", ");

/** The ids of a large batch are not all listed, and then nothing can be said. */
const lacks = ({ error, shipments, shipment_ids }, id) =>
  !error && shipments === shipment_ids.length && !shipment_ids.some((each) => each.toLowerCase() === id.toLowerCase());

function setAside(draft) {
  if (!draft.setAside.size) return null;
  const restore = () => [...draft.setAside].forEach(([header, said]) => draft.correct(header, said));
  return html`<p id="set-aside" class="notice">The files have changed, so your corrections no longer apply:
    ${[...draft.setAside].map(([header, { means }]) => `${header} means ${means}`).join("; ")}.
    <button type="button" class="link" @click=${restore}>Apply them to these files too</button></p>`;
}

function describeTable({ file, key, read_as, why, columns }, read, draft) {
  const unused = read_as === "ignore" ? [] : columns.filter(({ meaning }) => !meaning);
  const turn = (means) => draft.correct(key, { means, group: "tables" });
  return html`<h3>${file}</h3>
    <p><label>Its entries are ${choice(`How ${file} is read`, Object.entries(TABLE_MEANINGS), read_as, turn)}</label> <span class="quiet">${why}</span></p>
    ${paragraph("notice", unused.length && `Not used: ${unused.map(({ header }) => header).join(", ")}. If one of them matters, say what it means.`)}
    ${read_as === "ignore" ? null : html`<table class="columns">
      <tr><th>Column</th><th>Read as</th><th class="unit">Unit</th></tr>
      ${columns.slice(0, MOST_COLUMNS_LISTED).map((column) => describeColumn(column, read, draft))}
    </table>`}
    ${paragraph("quiet", columns.length > MOST_COLUMNS_LISTED && `These are the first ${MOST_COLUMNS_LISTED} of its ${count(columns.length, "column")}.`)}`;
}

function describeColumn({ header, examples, meaning, unit, guess }, { meanings, analytes }, draft) {
  const said = draft.corrections.get(header);
  const correct = (changes) => draft.correct(header, { means: meaning, group: "tables", ...said, ...changes });
  const asRead = meaning ?? (guess ? `not used; perhaps ${guess}` : "not used");
  const options = [["", said ? "Undo the correction" : asRead], ...meanings.map((name) => [name, name])];
  return html`<tr class=${meaning ? "" : "unused"}>
    <td><b>${header}</b><br><span class="quiet">${examples.join(", ")}</span></td>
    <td>${choice(`Meaning of ${header}`, options, said?.means, (means) => correct({ means, unit: "" }))}</td>
    <td>${analytes.includes(said?.means ?? meaning) ? html`<input list="units" aria-label="Unit of ${header}" placeholder=${unit} .value=${said?.unit ?? ""}
      @change=${({ target }) => correct({ unit: target.value.trim() })} @keydown=${doNotSubmit}>` : null}</td>
  </tr>`;
}

function doNotSubmit(event) {
  if (event.key !== "Enter") return;
  event.preventDefault();
  event.target.dispatchEvent(new Event("change"));
}

/** Plot files come in too many shapes to list their columns, so their headers are typed. */
function plotColumns(draft) {
  const listed = draft.preview.data.tables.flatMap(({ key, columns }) => [key, ...columns.map(({ header }) => header)]);
  const line = ([header, { means }]) => html`<li><span>${header} means ${means}</span>
    <button type="button" class="link" @click=${() => draft.correct(header, {})}>Undo</button></li>`;
  function add({ target }) {
    const header = target.previousElementSibling;
    if (header.value.trim()) draft.correct(header.value.trim(), { means: target.value, group: "plots" });
    header.value = target.value = "";
  }
  return html`<h3>Columns of the plot files</h3>
    <ul class="files">${[...draft.corrections].filter(([header]) => !listed.includes(header)).map(line)}</ul>
    <p class="buttons">
      <input aria-label="A plot file's header" placeholder="If one is misread: its header" @keydown=${doNotSubmit}>
      <select aria-label="What that header means" @change=${add}><option value="">means…</option>${PLOT_MEANINGS.map((name) => html`<option>${name}</option>`)}</select>
    </p>`;
}

/** `corrections` are all that the server applied, those of a loaded file included. */
const saved = (corrections) =>
  `data:text/csv;charset=utf-8,${encodeURIComponent(csv([["header", "means", "unit", "material"], ...corrections]))}`;
