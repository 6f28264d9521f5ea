// What the server read in a new batch's files, with a way to correct each column's meaning.

import { html } from "./lit-html.js";
import { choice, count, failure, paragraph, when } from "./parts.js";

export function describePreview(preview, corrections, correct) {
  if (preview.empty) return paragraph("quiet", "Once you choose a file, this shows what is read from it.");
  return html`<h3>What was read</h3>${when(preview, (read) => html`
    ${failure(read.error)}
    <p id="read">${summary(read)}</p>
    ${read.problems.map((problem) => paragraph("notice", problem))}
    ${read.notes.map((note) => paragraph("quiet", note))}
    ${read.tables.map((table) => columns(table, read.meanings, corrections, correct))}
    ${Object.keys(corrections).length ? html`<p><a href=${saved(corrections)} download="columns.csv">Save these corrections</a>
      <span class="quiet">to give next time as "Column meanings".</span></p>` : null}`)}`;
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

function saved(corrections) {
  // A leading space keeps a spreadsheet from running a header as a formula, and the reader drops it.
  const cell = (text) => `"${text.replace(/^[=+@-]/, " $&").replaceAll('"', '""')}"`;
  const lines = [["header", "means"], ...Object.entries(corrections)].map((row) => row.map(cell).join(","));
  return `data:text/csv;charset=utf-8,${encodeURIComponent(`\ufeff${lines.join("\r\n")}\r\n`)}`;
}
