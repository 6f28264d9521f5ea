// What has happened to a shipment, and what a reviewer must know of how it stands. A `record` answers /shipments/{id}.

import { html } from "./lit-html.js";
import { count, decided, formerVerdict, moment, paragraph, shownP, spaced, verdict } from "./parts.js";
import { linkAfresh } from "./state.js";

export function standingNotices({ shipment }) {
  const before = formerVerdict(shipment);
  return [
    shipment.damaged,
    shipment.withdrawn && "Every batch that held this shipment is withdrawn, so it has no verdict.",
    shipment.fresh_look && "New evidence came after this shipment was released. It needs a fresh look, and a new decision.",
    before && !shipment.withdrawn && `Its verdict was "${spaced(before)}" earlier.`,
  ].map((text) => paragraph("notice", text));
}

export const timeline = (record) => html`<section id="timeline"><h3>Timeline, newest first</h3>${events(record.timeline)}</section>`;

/** `oldestFirst` are a shipment's events, or some of them. */
export const events = (oldestFirst) => html`<ol class="events">${oldestFirst.toReversed().map((each) => html`<li>${event(each)}</li>`)}</ol>`;

function event(each) {
  const batch = html`<a href=${linkAfresh({ view: "batch", run: each.run })}>“${each.run_title}”</a>`;
  const happened = {
    decision: () => decided(each.decision),
    withdrawn: () => html`The batch ${batch} was withdrawn`,
    result: () => html`${verdict(each.verdict)} ${shownP(each)}
      on ${count(each.samples, "sample")}, in ${batch}${each.withdrawn ? " (withdrawn)" : ""}`,
  };
  return html`${happened[each.kind]()}${each.user ? ` by ${each.user}` : ""}
    <div class="quiet">${[moment(each.time), ...(each.files ?? []), each.cube].filter(Boolean).join(" · ")}</div>
    ${each.changes?.filter(({ what }) => what !== "verdict").map((change) => paragraph("change", describeChange(change)))}
    ${paragraph("note", each.note)}`;
}

const describeChange = ({ what, sample_id, before, after, verdict_before }) =>
  `The ${what}${sample_id ? ` of sample ${sample_id}` : ""} changed from ${before || "none"} to ${after || "none"}. The verdict before was "${spaced(verdict_before)}".`;
