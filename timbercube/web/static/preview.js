// What the server read in a new batch's files, with a way to correct each column's meaning.

import { html } from "./lit-html.js";
import { choice, count, failure, paragraph, when } from "./parts.js";

const PLOT_MEANINGS = ["plot_id", "shipment_id", "country", "area", "lon", "lat", "outline", "ignore"];

export function describePreview(preview, hasPlots, corrections, correct) {
  if (preview.empty) return paragraph("quiet", "Once you choose a file, this shows what is read from it.");
  return html`<h3>What was read</h3>${when(preview, (read) => html`
    ${failure(read.error)}
    <p id="read">${summary(read)}</p>
    ${read.problems.map((problem) => paragraph("notice", problem))}
    ${read.notes.map((note) => paragraph("quiet", note))}
    ${read.tables.map((table) => columns(table, read.meanings, corrections, correct))}
    ${hasPlots ? plotColumns(read.tables, corrections, correct) : null}
    ${Object.keys(corrections).length ? html`<p><a href=${saved(corrections)} download="columns.csv">Save these corrections</a>
      <span class="quiet">to give next time as "Column meanings".</span></p>` : null}`)}`;
}

/** On a phone the preview lies below the fields, out of sight of the button that sends them. */
export function linkToPreview({ data: read }) {
  if (!read) return null;
  const hasUnused = ({ columns }) => columns.some(({ meaning }) => !meaning);
  const warnings = Boolean(read.error) + read.problems.length + read.tables.filter(hasUnused).length;
  return html`<p id="to-preview"><button type="button" class="link" @click=${() => document.getElementById("preview").scrollIntoView()}>
    Check what was read${warnings ? `: ${count(warnings, "warning")}` : ""}</button></p>`;
}

const summary = ({ samples, shipments, plots }) =>
  [[samples, "sample"], [shipments, "shipment"], [plots, "plot"]].filter(([number]) => number).map(([number, noun]) => count(number, noun)).join(", ");

function columns({ file, columns }, meanings, corrections, correct) {
  const line = ({ header, examples, meaning }) => {
    const corrected = Object.hasOwn(corrections, header) ? corrections[header] : "";
    const options = [["", corrected ? "Undo the correction" : (meaning ?? "not used")], ...meanings.map((name) => [name, name])];
    return html`<tr class=${meaning ? "" : "unused"}>
      <td><b>${header}</b><br><span class="quiet">${examples.join(", ")}</span></td>
      <td>${choice(`Meaning of ${header}`, options, corrected, (name) => correct(header, name))}</td>
    </tr>`;
  };
  const unused = columns.filter(({ meaning }) => !meaning);
  return html`<h3>${file}</h3>
    ${paragraph("notice", unused.length && `Not used: ${unused.map(({ header }) => header).join(", ")}. If one of them matters, say what it means.`)}
    <table class="columns"><tr><th>Column</th><th>Read as</th></tr>${columns.map(line)}</table>`;
}

/** Plot files come in too many shapes to list their columns, so their headers are typed. */
function plotColumns(tables, corrections, correct) {
  const listed = tables.flatMap(({ columns }) => columns.map(({ header }) => header));
  const line = ([header, meaning]) => html`<li><span>${header} means ${meaning}</span>
    <button type="button" class="link" @click=${() => correct(header, "")}>Undo</button></li>`;
  function add({ target }) {
    const header = target.previousElementSibling;
    if (header.value.trim()) correct(header.value.trim(), target.value);
    header.value = target.value = "";
  }
  return html`<h3>Columns of the plot files</h3>
    <ul class="files">${Object.entries(corrections).filter(([header]) => !listed.includes(header)).map(line)}</ul>
    <p class="buttons">
      <input aria-label="A plot file's header" placeholder="If one is misread: its header" @keydown=${(event) => event.key === "Enter" && event.preventDefault()}>
      <select aria-label="What that header means" @change=${add}><option value="">means…</option>${PLOT_MEANINGS.map((name) => html`<option>${name}</option>`)}</select>
    </p>`;
}

function saved(corrections) {
  // A leading space keeps a spreadsheet from running a header as a formula, and the reader drops it.
  const cell = (text) => `"${text.replace(/^[=+@-]/, " $&").replaceAll('"', '""')}"`;
  const lines = [["header", "means"], ...Object.entries(corrections)].map((row) => row.map(cell).join(","));
  return `data:text/csv;charset=utf-8,${encodeURIComponent(`\ufeff${lines.join("\r\n")}\r\n`)}`;
}
