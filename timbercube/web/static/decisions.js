// A shipment's record of decisions, and the form that adds to it.

import { load, refresh, request } from "./api.js";
import { html } from "./lit-html.js";
import { DECIDED, decided, moment, paragraph, problem, when } from "./parts.js";
import { redraw } from "./state.js";

// By shipment, so that a half-written note never passes to the next one.
const drafts = new Map();

export function decisionRecord(url, run, shipment) {
  const key = JSON.stringify([run.key, run.name, shipment.rank]);
  if (!drafts.has(key)) drafts.set(key, { note: "" });
  const draft = drafts.get(key);
  const change = (changes) => (Object.assign(draft, changes), redraw());

  async function decide(decision) {
    change({ busy: true, error: null });
    try {
      const body = JSON.stringify({ decision, note: draft.note });
      await request(url, { method: "POST", headers: { "Content-Type": "application/json" }, body });
      await refresh(/\/(decisions|queue)(\?|$)/);
      change({ busy: false, note: "" });
    } catch (error) {
      change({ busy: false, error });
    }
  }

  const line = (each) => html`<li>
    ${decided(each.decision)} by ${each.user}, ${moment(each.time)}
    ${paragraph("quiet", each.run_key !== run.key && "Decided before this run was redone, so it no longer stands.")}
    ${paragraph("note", each.note)}
  </li>`;
  return html`<div id="decisions">
    <h3>Decision on shipment ${shipment.shipment_id}</h3>
    ${when(load(url), (record) => (record.length ? html`<ol>${record.map(line)}</ol>` : paragraph("quiet", "None yet.")))}
    <textarea aria-label="Note" placeholder="Note" rows="2" maxlength="5000" .value=${draft.note} ?disabled=${draft.busy}
      @input=${(event) => change({ note: event.target.value })}></textarea>
    <p class="buttons">
      ${Object.keys(DECIDED).map((name) => html`<button class="capital" ?disabled=${draft.busy} @click=${() => decide(name)}>${name}</button>`)}
    </p>
    ${problem(draft.error)}
  </div>`;
}
