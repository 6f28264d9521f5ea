// Small pieces that several views use. lit-html writes every value as text, so users' text stays text.

import { serverIsDown } from "./api.js";
import { html } from "./lit-html.js";
import { go, link, NOTHING_OPEN } from "./state.js";

const TYPING_PAUSE_MS = 200;
export const PAGE_ROWS = 100;
export const MOST_PLOTS_DRAWN = 10000;
export const VERDICTS = ["rejected", "not_assessed", "not_rejected"];
export const DECIDED = { release: "released", hold: "held", refuse: "refused" };

/** What the server wrote into the page: the user and their map key, the cube's bounds and the file formats. */
export const server = JSON.parse(document.body.dataset.server);

/** Whether the list and the details fit side by side. page.css has the same width. */
export const wide = matchMedia("(min-width: 700px)");

export const spaced = (name) => name.replaceAll("_", " ");
export const figure = (value) =>
  value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(share === 0 || share === 1 || (share > 0.1 && share < 0.99) ? 0 : 1)}%`;
export const day = (time) => new Date(time).toLocaleDateString("en-GB", { dateStyle: "medium" });
export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const place = (lon, lat) =>
  `${Math.abs(lat).toFixed(2)}°${lat < 0 ? "S" : "N"} ${Math.abs(lon).toFixed(2)}°${lon < 0 ? "W" : "E"}`;

/** The server words p-values, so that every page prints them alike. */
export const pValue = (text, name = "p") => (text ? `${name} ${text.startsWith("under") ? "" : "= "}${text}` : "");

export const verdict = (name) => html`<span class="verdict ${name}">${spaced(name)}</span>`;
export const decided = (choice) => (choice ? html`<span class="badge ${choice}">${DECIDED[choice]}</span>` : null);
export const paragraph = (kind, text) => (text ? html`<p class=${kind}>${text}</p>` : null);
export const failure = (text) => (text ? html`<p class="error" role="alert">${text}</p>` : null);

/** Why a request that the user made has failed. The bar tells of an outage, for as long as it lasts. */
export function problem(error) {
  if (!error?.outage) return failure(error?.message);
  return paragraph("notice", !serverIsDown && "The connection is back. Check whether that went through, and if not, try again.");
}

/** Draw an answer of `load`, or why there is none. */
export const when = ({ data, error }, show) =>
  data ? show(data) : (failure(error) ?? html`<p class="quiet loading">Loading…</p>`);

/** A line of a list. Its cells fill two columns. */
export const entry = (href, current, ...cells) =>
  html`<a class="entry" href=${href} aria-current=${current}>${cells.map((cell) => html`<span>${cell}</span>`)}</a>`;

/** Terms and their values. Those with no value are left out. */
export const facts = (pairs) =>
  html`<dl>${pairs.filter(([, value]) => (value ?? "") !== "").map(([term, value]) => html`<dt>${term}</dt><dd>${value}</dd>`)}</dl>`;

/** A drop-down list of [value, label]. */
export const choice = (label, options, chosen, choose) => html`
  <select aria-label=${label} @change=${(event) => choose(event.target.value)}>
    ${options.map(([value, text]) => html`<option value=${value} .selected=${value === (chosen ?? "")}>${text}</option>`)}
  </select>`;

/** A view's list: its `controls`, and the `entries` made of a page of the answer `listed`. Each is one `noun`. */
export const pagedList = (state, controls, listed, entries, noun) => html`
  <div class="controls">${controls}<p id="count" class="quiet">${listed.data ? count(listed.data.total, noun) : " "}</p></div>
  <div id="queue" class="list">
    ${when(listed, ({ total }) => [entries.map(({ opens, current, cells }) => entry(link(opens), current, ...cells)), pager(state, total)])}
  </div>`;

let typing;

/** Typing searches after a pause. Enter searches at once, and opens the first entry of that very search. */
export function searchBox({ search }, placeholder) {
  function onInput({ target }) {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && go(link({ search: target.value, offset: null }), { replace: true }), TYPING_PAUSE_MS);
  }
  function onKey({ key, target }) {
    if (key !== "Enter") return;
    clearTimeout(typing);
    go(link({ ...NOTHING_OPEN, search: target.value, offset: null, pick: "first" }));
  }
  return html`<input id="search" type="search" maxlength="200" aria-label="Search" placeholder=${placeholder}
    .value=${search ?? ""} @input=${onInput} @keydown=${onKey}>`;
}

export function pager(state, total) {
  const offset = Number(state.offset) || 0, last = Math.min(offset + PAGE_ROWS, total);
  if (!offset && total <= PAGE_ROWS) return null;
  return html`<p class="pager">
    <a href=${link({ offset: Math.max(offset - PAGE_ROWS, 0) })} ?hidden=${!offset}>← Previous</a>
    <span class="quiet">${(offset + 1).toLocaleString("en")} to ${last.toLocaleString("en")}</span>
    <a href=${link({ offset: last })} ?hidden=${last >= total}>Next →</a>
  </p>`;
}
