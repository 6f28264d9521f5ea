// Small pieces that several views use. lit-html writes every value as text, so users' text stays text.

import { serverIsDown } from "./api.js";
import { html } from "./lit-html.js";

export const TYPING_PAUSE_MS = 200;
export const MOST_PLOTS_DRAWN = 10000;
export const VERDICTS = ["rejected", "not_assessed", "not_rejected"];
export const DECIDED = { release: "released", hold: "held", refuse: "refused" };

/** Whether the list and the details fit side by side. page.css has the same width. */
export const wide = matchMedia("(min-width: 700px)");

export const spaced = (name) => name.replaceAll("_", " ");
export const figure = (value) =>
  value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(share === 0 || share === 1 || (share > 0.1 && share < 0.99) ? 0 : 1)}%`;
/** A shipment's date is a day, the same in every time zone. */
export const day = (date) => new Date(date).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });
export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const place = (lon, lat) =>
  `${Math.abs(lat).toFixed(2)}°${lat < 0 ? "S" : "N"} ${Math.abs(lon).toFixed(2)}°${lon < 0 ? "W" : "E"}`;

/** A plot's figures from the forest maps, or "" where it has none. */
export const forestCover = ({ forest_ha, loss_ha }) =>
  [["Forest in 2020", forest_ha], ["Tree cover lost since 2020", loss_ha]]
    .filter(([, area]) => typeof area === "number")
    .map(([term, area]) => `${term}: ${figure(Number(area.toFixed(2)))} ha.`)
    .join(" ");

/** Rows of text as a file that Excel opens. A leading space keeps it from running a cell as a formula, and the server drops that. */
export function csv(rows) {
  const cell = (text) => `"${text.replace(/^[=+@-]/, " $&").replaceAll('"', '""')}"`;
  return `\ufeff${rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("")}`;
}

/** The server words p-values, so that every page prints them alike. */
export const pValue = (text, name = "p") => (text ? `${name} ${text.startsWith("under") ? "" : "= "}${text}` : "");

/** That of a shipment or a sample. One that was not assessed has no result, so its p-value would only mislead. */
export const shownP = ({ verdict, p_text }) => html`<span class="quiet">${verdict === "not_assessed" ? "" : pValue(p_text)}</span>`;

export const verdict = (name) => html`<span class="verdict ${name}">${spaced(name)}</span>`;
/** The verdict that a shipment of the register once had, if that was another. */
export const formerVerdict = (shipment) => [shipment.verdict_before, shipment.earlier_verdict].find((name) => name && name !== shipment.verdict);
export const decided = (choice) => (choice ? html`<span class="badge ${choice}">${DECIDED[choice]}</span>` : null);
export const paragraph = (kind, text) => (text ? html`<p class=${kind}>${text}</p>` : null);
/** A refusal's further lines are a table of guesses for the command line. The preview has the same guesses. */
export const failure = (text) => (text ? html`<p class="error" role="alert">${text.split("\n")[0]}</p>` : null);

/** Such as "Shipments: 2 rejected, 0 not assessed, 9 not rejected", from numbers by outcome. */
export function tally(noun, numbers) {
  const areVerdicts = VERDICTS.every((name) => name in numbers), names = areVerdicts ? VERDICTS : Object.keys(numbers);
  const one = (name, index) => html`${index ? ", " : ""}${numbers[name].toLocaleString("en")}&nbsp;${areVerdicts ? verdict(name) : spaced(name)}`;
  return html`<span class="capital">${noun}s:</span> ${names.map(one)}`;
}

/** Why a request that the user made has failed. The bar tells of an outage, for as long as it lasts. */
export function problem(error) {
  if (!error?.outage) return failure(error?.message);
  return paragraph("notice", !serverIsDown && "The connection is back. Check whether that went through, and if not, try again.");
}

/** Draw an answer of `load`, or why there is none. */
export const when = ({ data, error }, show) =>
  data ? show(data) : (failure(error) ?? html`<p class="quiet loading">Loading…</p>`);

/** A line of a list. Its cells fill two columns. */
export const entry = (href, cells, current = false, isTabStop = true) =>
  html`<a class="entry" href=${href} aria-current=${current} tabindex=${isTabStop ? 0 : -1}>${cells.map((cell) => html`<span>${cell}</span>`)}</a>`;

/** Terms and their values. Those with no value are left out. */
export const facts = (pairs) =>
  html`<dl>${pairs.filter(([, value]) => (value ?? "") !== "").map(([term, value]) => html`<dt>${term}</dt><dd>${value}</dd>`)}</dl>`;

/** A drop-down list of [value, label]. */
export const choice = (label, options, chosen, choose) => html`
  <select aria-label=${label} @change=${(event) => choose(event.target.value)}>
    ${options.map(([value, text]) => html`<option value=${value} .selected=${value === (chosen ?? "")}>${text}</option>`)}
  </select>`;

