// The form that adds a decision to a shipment's record.

import { path, refresh, request } from "./api.js";
import { html } from "./lit-html.js";
import { DECIDED, decided, moment, paragraph, problem } from "./parts.js";
import { redraw } from "./state.js";
import { events } from "./timeline.js";

// By shipment, so that a half-written note never passes to the next one.
const drafts = new Map();

/** The decision names the version of the record that is shown, and the server refuses it if there is a later one. */
export function decisionForm({ shipment, timeline }) {
  if (!drafts.has(shipment.id)) drafts.set(shipment.id, { note: "" });
  const draft = drafts.get(shipment.id);
  const change = (changes) => (Object.assign(draft, changes), redraw());

  // The buttons are never disabled, since the keyboard would lose its place.
  async function decide(decision) {
    if (draft.busy) return;
    change({ busy: true, error: null });
    const body = JSON.stringify({ decision, note: draft.note, version: shipment.version });
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
    const outcome = await request(path`shipments/${shipment.id}/decisions`, options).then(() => ({ note: "" }), (error) => ({ error }));
    await refresh(/^shipments|\/queue/);
    change({ busy: false, ...outcome });
  }

  const latest = timeline.findLast((each) => each.kind === "decision");
  return html`<section id="decisions" aria-busy=${Boolean(draft.busy)}>
    <h3>Decision on shipment ${shipment.shipment_id}</h3>
    ${shipment.decision ? html`<p id="standing">${decided(shipment.decision)} by ${latest.user}, ${moment(latest.time)}</p>` : paragraph("quiet", "None stands.")}
    ${draft.error?.answer?.changes ? outdated(draft.error.answer.changes) : problem(draft.error)}
    <textarea aria-label="Note" placeholder="Note" rows="2" maxlength="5000" .value=${draft.note} ?readonly=${draft.busy}
      @input=${(event) => change({ note: event.target.value })}></textarea>
    <p class="buttons">${Object.keys(DECIDED).map((name) => html`<button class="capital" @click=${() => decide(name)}>${name}</button>`)}</p>
  </section>`;
}

const outdated = (changes) => html`<div id="outdated" class="error" role="alert">
  <b>Your decision was not recorded,</b> because this happened while you had the shipment open. Read it, and decide again.
  ${events(changes)}
</div>`;
