// The form for a new batch, for more results of a shipment, and for correcting a batch.

import { load, path, refresh, withQuery } from "./api.js";
import { Draft } from "./draft.js";
import { FIELDS, FORMS } from "./fields.js";
import { html } from "./lit-html.js";
import { choice, csv, problem, when } from "./parts.js";
import { describePreview, linkToPreview } from "./preview.js";
import { go, link, linkAfresh, redraw, state } from "./state.js";

// Each form has a draft of its own, so that nothing chosen for one is sent with another.
const drafts = new Map();
const keyOf = ({ job, replaces, adds }) => JSON.stringify([job ?? "screen", replaces, adds]);

/** The present form's draft. `start` fills in a new one. */
function draftFor(job, replaces, start) {
  const key = keyOf(state());
  if (!drafts.has(key)) {
    drafts.set(key, new Draft(job, replaces));
    start?.(drafts.get(key));
  }
  return drafts.get(key);
}

export function uploadView({ job, replaces, adds }) {
  if (replaces) return when(load(path`runs/${replaces}`), replacementForm);
  if (adds) return when(load(path`shipments/${adds}`), ({ shipment }) => additionForm(shipment));
  const chosen = Object.hasOwn(FORMS, job) ? job : "screen";
  return html`
    <h2>New batch</h2>
    <p id="jobs" class="buttons">${Object.entries(FORMS).map(([name, { verb }]) => html`<a class="button" href=${link({ job: name })} aria-current=${name === chosen}>${verb}</a>`)}</p>
    <p>${FORMS[chosen].does}</p>
    ${form(draftFor(chosen))}`;
}

const replacementForm = (run) => html`
  <h2>Correct and replace ${run.title}</h2>
  <p>Use this for a mistake of your own. The new batch starts with the old one's files and column meanings, and the old one is
    withdrawn, so it counts in no verdict. If a supplier or a lab sent a correction, add that as a new batch: the change is then kept on record.</p>
  ${form(draftFor(run.job, run.name, (draft) => draft.keep(run)))}`;

/** The shipment is tested again as it was last time, if that batch can still be read. */
function additionForm(shipment) {
  const base = path`runs/${shipment.run}`;
  const run = load(base), found = load(withQuery(`${base}/findings`, { row: shipment.row }));
  if ([run, found].some(({ data, error }) => !data && !error)) return when({});
  function asBefore(draft) {
    Object.assign(draft.values, { watch: run.data?.watch.join(), alpha: run.data?.alpha.toString() });
    // A sample with no shipment id is known only by its values, so no manifest can name it.
    if (found.data?.sample.shipment_id) draft.standIn = manifestOf(found.data.shipment);
  }
  return html`
    <h2>Add to shipment ${shipment.shipment_id}</h2>
    <p>Give more results, or a corrected sheet, plot or manifest. They join what is on record, and the shipment is tested again on all of it.</p>
    ${form(draftFor("screen", null, asBefore), shipment.shipment_id)}`;
}

function manifestOf(shipment) {
  const headers = ["shipment_id", "supplier", "reference", "date"].filter((name) => shipment[name]);
  return new File([csv([headers, headers.map((name) => shipment[name])])], "added plots.csv");
}

/** `expected` is the id of a shipment that the files should name. */
function form(draft, expected) {
  const { main, more, verb } = draft.form, given = more.filter(draft.isGiven).map((name) => FIELDS[name].label);
  const clear = () => (drafts.delete(keyOf(state())), redraw());
  return html`<form id="upload" @submit=${(event) => submit(event, draft)}>
    <fieldset ?disabled=${draft.busy}>
      ${main.map((name) => field(draft, name))}
      <details><summary>More options${given.length ? html`: <b>${given.join(", ")}</b>` : null}</summary>${more.map((name) => field(draft, name))}</details>
    </fieldset>
    <section id="preview" aria-busy=${Boolean(draft.preview?.stale)}>${describePreview(draft, expected)}</section>
    <div id="submit">
      ${problem(draft.error)}
      ${linkToPreview(draft.preview)}
      <p class="buttons">
        <button class="main" ?disabled=${draft.lacking.length || draft.busy}>${draft.busy ? "Working…" : draft.replaces ? "Replace the batch" : verb}</button>
        <button type="button" ?disabled=${draft.busy} @click=${clear}>${draft.replaces ? "Start again" : "Clear the form"}</button>
      </p>
    </div>
  </form>`;
}

function field(draft, name) {
  const { kind, label, hint, template, options } = FIELDS[name], value = draft.values[name] ?? "";
  const needed = draft.form.needs.some((names) => names.length === 1 && names[0] === name);
  const set = (value) => draft.set(name, value);
  const title = html`<b>${label} <span class="quiet">${needed ? "(needed)" : ""}</span></b>`;
  const help = html`<span class="quiet">${hint} ${template ? html`<a href="templates/${template}" download>Template</a>` : null}</span>`;
  if (kind === "file") return html`<div class="field">${title}${filePicker(draft, name)}${help}</div>`;
  if (kind === "checkbox") {
    return html`<label class="field"><span><input type="checkbox" name=${name} .checked=${Boolean(value)} @change=${(event) => set(event.target.checked ? "true" : "")}> ${title}</span>${help}</label>`;
  }
  const control = kind === "select"
    ? choice(label, options, value, set)
    : html`<input type=${kind} step="any" name=${name} .value=${value} @input=${(event) => set(event.target.value)}>`;
  return html`<label class="field">${title}${control}${help}</label>`;
}

function filePicker(draft, name) {
  function add({ target }) {
    const chosen = [...target.files];
    // Emptied, the input reports the same file if it is chosen again.
    target.value = "";
    if (chosen.length) draft.addFiles(name, chosen);
  }
  const remove = (file) => draft.set(name, draft.filesOf(name).filter((each) => each !== file));
  const line = (file) => html`<li class=${draft.changedOnDisk.has(file) ? "error" : ""}>
    <span>
      ${file.kept ? html`<a href=${path`runs/${draft.replaces}/inputs/${name}/${file.name}`} download>${file.name}</a> (kept)` : file.name}
      ${draft.changedOnDisk.has(file) ? " has changed; choose it again" : ""}
    </span>
    <button type="button" class="link" aria-label="Remove ${file.name}" @click=${() => remove(file)}>Remove</button>
  </li>`;
  return html`<ul class="files">${draft.filesOf(name).map(line)}</ul>
    <label class="button picker">Add files <input type="file" name=${name} aria-label=${FIELDS[name].label} multiple @change=${add}></label>`;
}

async function submit(event, draft) {
  event.preventDefault();
  const from = state(), run = await draft.send();
  if (!run) return;
  drafts.delete(keyOf(from));
  const isStillHere = state().view === "new" && keyOf(state()) === keyOf(from);
  // What the form's page has asked for is out of date now, and the next view must not take it over.
  await refresh(/^(shipments|runs)/);
  if (isStillHere) go(linkAfresh(from.adds ? { id: from.adds } : { view: "batch", run }));
}
