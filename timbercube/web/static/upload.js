// The form for a new batch. Files cannot stand in a URL, so they wait in `draft`, which a finished batch empties.

import { refresh, request, serverIsDown } from "./api.js";
import { html } from "./lit-html.js";
import { choice, problem, server } from "./parts.js";
import { describePreview, linkToPreview } from "./preview.js";
import { go, link, linkAfresh, redraw, state } from "./state.js";

const TABLES = `One or several, as ${server.table_formats.join(", ")}.`;
const SHAPES = "GeoJSON, KML, KMZ, GPX, GML, a shapefile, GeoPackage, GeoParquet, TRACES XML, a table, or a zip of these.";
// A choice of files takes the place of the last one, unless the field `adds` to it.
const FIELDS = {
  samples: { kind: "file", label: "The lab's sheet", hint: TABLES, template: "samples.csv" },
  plots: { kind: "file", label: "Plot files and TRACES statements", hint: SHAPES, adds: true },
  manifest: { kind: "file", label: "Manifest", hint: "A table of shipments with their claims, suppliers and genera, or TRACES statements.", template: "manifest.csv" },
  name: { kind: "text", label: "Name of the batch", hint: "Left empty, it is the file's name." },
  watch: { kind: "text", label: "Origins to watch", hint: "Countries or regions, such as RU,BY" },
  a: { kind: "text", label: "Origin A", hint: "A country or region, such as Latvia" },
  b: { kind: "text", label: "Origin B", hint: "One or several, such as RU,BY" },
  budget: { kind: "number", label: "Budget", hint: "How many shipments you can have tested" },
  by: { kind: "select", label: "One origin for each", options: [["", "sample"], ["shipment", "shipment"], ["supplier", "supplier"]] },
  comparable_labs: { kind: "checkbox", label: "This lab's figures are comparable with the reference's", hint: "Otherwise another lab's elements are left out, and its isotopes may not be enough to reject." },
  without_history: { kind: "checkbox", label: "Leave earlier batches out of the tests", hint: "They count in suppliers' tests and in finding reused certificates." },
  alpha: { kind: "number", label: "Alpha", hint: "The share of honest shipments that may be rejected. Left empty, it is 0.05." },
  regions: { kind: "file", label: "Regions", hint: "Provinces or concessions that claims name, in any plot format.", adds: true },
  columns: { kind: "file", label: "Column meanings", hint: "A table of header and means, such as corrections that you saved." },
  bridge: { kind: "file", label: "Bridge", hint: "Samples measured by two labs, or as two materials." },
};
const FORMS = {
  screen: { verb: "Screen", does: "Test samples against the origins that they claim.", needs: ["samples"], main: ["samples", "plots", "manifest", "name", "watch", "comparable_labs"], more: ["alpha", "regions", "columns", "bridge", "without_history"] },
  locate: { verb: "Locate", does: "Estimate where wood grew.", needs: ["samples"], main: ["samples", "manifest", "by", "name", "comparable_labs"], more: ["regions", "columns", "bridge"] },
  compare: { verb: "Compare", does: "Weigh two origins against each other.", needs: ["samples", "a", "b"], main: ["samples", "a", "b", "name", "comparable_labs"], more: ["manifest", "regions", "columns", "bridge"] },
  plan: { verb: "Plan", does: "Choose which shipments to sample.", needs: ["manifest", "budget"], main: ["manifest", "plots", "budget", "watch", "name"], more: ["regions", "columns", "without_history"] },
};

const emptyDraft = () => ({ values: {}, meanings: {}, stale: new Set(), preview: null, busy: false, error: null });
let draft = emptyDraft();

const chosenJob = ({ job }) => (Object.hasOwn(FORMS, job) ? job : "screen");
const fieldsOf = (job) => [...FORMS[job].main, ...FORMS[job].more];
const fileFields = (job) => fieldsOf(job).filter((name) => FIELDS[name].kind === "file");
const filesOf = (name) => draft.values[name] ?? [];
const isGiven = (name) => Boolean(draft.values[name]?.length);

export function uploadView(state) {
  const job = chosenJob(state), form = FORMS[job];
  if (draft.preview?.job !== job || (draft.preview.cutOff && !serverIsDown)) preview(job);
  const ready = form.needs.every(isGiven) && !draft.busy;
  return html`
    <h2>New batch</h2>
    <p id="jobs" class="buttons">${Object.entries(FORMS).map(([name, { verb }]) => html`<a class="button" href=${link({ job: name })} aria-current=${name === job}>${verb}</a>`)}</p>
    <p>${form.does}</p>
    <form id="upload" @submit=${submit}>
      <fieldset ?disabled=${draft.busy}>
        ${form.main.map((name) => field(name, form.needs.includes(name)))}
        <details><summary>More options</summary>${form.more.map((name) => field(name, false))}</details>
      </fieldset>
      <section id="preview">${describePreview(draft.preview, form.main.includes("plots") && isGiven("plots"), draft.meanings, correct)}</section>
      <div id="submit">
        ${problem(draft.error)}
        ${linkToPreview(draft.preview)}
        <p class="buttons">
          <button class="main" ?disabled=${!ready}>${draft.busy ? "Working…" : form.verb}</button>
          <button type="button" ?disabled=${draft.busy} @click=${() => ((draft = emptyDraft()), redraw())}>Clear the form</button>
        </p>
      </div>
    </form>`;
}

function field(name, needed) {
  const { kind, label, hint, template, options } = FIELDS[name], value = draft.values[name] ?? "";
  const set = (value) => ((draft.values[name] = value), (draft.error = null), redraw());
  const title = html`<b>${label} <span class="quiet">${needed ? "(needed)" : ""}</span></b>`;
  const help = html`<span class="quiet">${hint} ${template ? html`<a href="templates/${template}" download>Template</a>` : null}</span>`;
  if (kind === "file") return html`<div class="field">${title}${filePicker(name)}${help}</div>`;
  if (kind === "checkbox") {
    return html`<label class="field"><span><input type="checkbox" name=${name} .checked=${Boolean(value)} @change=${(event) => set(event.target.checked ? "true" : "")}> ${label}</span>${help}</label>`;
  }
  const control = kind === "select"
    ? choice(label, options, value, set)
    : html`<input type=${kind} step="any" name=${name} .value=${value} @input=${(event) => set(event.target.value)}>`;
  return html`<label class="field">${title}${control}${help}</label>`;
}

function filePicker(name) {
  const { adds, label } = FIELDS[name];
  const keep = (files) => {
    draft.values[name] = files;
    draft.error = null;
    // Corrections belong to the tables that they were made for.
    if (!isGiven("samples") && !isGiven("manifest")) draft.meanings = {};
    preview(chosenJob(state()));
  };
  const add = async ({ target }) => {
    const chosen = [...target.files], kept = [];
    // Emptied, the input reports the same file if it is chosen again.
    target.value = "";
    for (const file of adds ? filesOf(name) : []) {
      // Another supplier's file may have the same name. It is the same file if it looks it, or has changed on disk.
      const twin = chosen.find((each) => each.name === file.name);
      if (!twin || ((twin.size !== file.size || twin.lastModified !== file.lastModified) && (await contentOf(file)))) kept.push(file);
    }
    if (chosen.length) keep([...kept, ...chosen]);
  };
  const line = (file) => html`<li class=${draft.stale.has(file) ? "error" : ""}>
    <span>${file.name}${draft.stale.has(file) ? " has changed; choose it again" : ""}</span>
    <button type="button" class="link" aria-label="Remove ${file.name}" @click=${() => keep(filesOf(name).filter((each) => each !== file))}>Remove</button>
  </li>`;
  return html`<ul class="files">${filesOf(name).map(line)}</ul>
    <label class="button picker">${adds ? "Add files" : isGiven(name) ? "Choose another" : "Choose a file"}
      <input type="file" name=${name} aria-label=${label} multiple @change=${add}></label>`;
}

function correct(header, meaning) {
  draft.meanings = Object.fromEntries(Object.entries({ ...draft.meanings, [header]: meaning }).filter(([, each]) => each));
  preview(chosenJob(state()), draft.preview.data);
}

/** Null if the file has changed since it was chosen: a browser then refuses to read it, and to send it. */
const contentOf = (file) => file.arrayBuffer().then((bytes) => new Blob([bytes]), () => null);

async function body(names) {
  const form = new FormData(), changed = [];
  for (const name of names.filter(isGiven)) {
    if (FIELDS[name].kind !== "file") form.append(name, draft.values[name]);
    for (const file of FIELDS[name].kind === "file" ? filesOf(name) : []) {
      const content = await contentOf(file);
      content ? form.append(name, content, file.name) : changed.push(file);
    }
  }
  changed.forEach((file) => draft.stale.add(file));
  if (changed.length) {
    throw new Error(`${changed.map((file) => file.name).join(", ")} has changed on disk since you chose it, and the browser may not read it again. Choose it again.`);
  }
  if (Object.keys(draft.meanings).length) form.append("meanings", JSON.stringify(draft.meanings));
  return form;
}

/** `meanwhile` is shown until the answer comes. */
async function preview(job, meanwhile) {
  const mine = (draft.preview = { job, data: meanwhile, empty: !isGiven(FORMS[job].needs[0]) });
  redraw();
  if (mine.empty) return;
  try {
    mine.data = await request("preview", { method: "POST", body: await body(fileFields(job)) });
  } catch (error) {
    Object.assign(mine, { data: null, error: !error.outage && error.message, cutOff: error.outage });
  }
  redraw();
}

async function submit(event) {
  event.preventDefault();
  const job = chosenJob(state());
  Object.assign(draft, { busy: true, error: null });
  redraw();
  try {
    const { run } = await request(`${job}?tables=false`, { method: "POST", body: await body(fieldsOf(job)) });
    await refresh(/^runs$/);
    draft = emptyDraft();
    if (state().view === "new") go(linkAfresh({ view: "batch", run }));
  } catch (error) {
    Object.assign(draft, { busy: false, error });
  }
  redraw();
}
