// A batch that is being put together. Files cannot stand in a URL, so they wait here.

import { request, withQuery } from "./api.js";
import { FIELDS, FORMS } from "./fields.js";
import { TYPING_PAUSE_MS } from "./parts.js";
import { redraw } from "./state.js";

/** Null if the file has changed since it was chosen: a browser then refuses to read it, and to send it. */
const contentOf = (file) => file.arrayBuffer().then((bytes) => new Blob([bytes]), () => null);

export class Draft {
  /** By field: text, or a list of files. A file of the batch that is replaced is `{ name, kept: true }`. */
  values = {};
  /** By header: its `means` and `unit`, and the `group` of files that this was said of. */
  corrections = new Map();
  /** Corrections that were made for other files. They count again only if the user says so. */
  setAside = new Map();
  /** A manifest that only names one shipment. It is sent if there is no table, so that plot files alone can add to that shipment. */
  standIn = null;
  changedOnDisk = new Set();
  /** `{ data }` or `{ error }`, or null while there is nothing to read. It is `stale` while a newer one is awaited. */
  preview = null;
  busy = false;
  error = null;
  #version = 0;
  #previewing = false;

  /** `replaces` is the name of the batch that this one will replace, if any. */
  constructor(job, replaces) {
    Object.assign(this, { job, replaces, form: FORMS[job] });
  }

  /** Start from the files, fields and column meanings of a stored batch. */
  keep({ inputs, fields: { meanings, ...fields } }) {
    for (const { input, name } of inputs) (this.values[input] ??= []).push({ name, kept: true });
    for (const [name, text] of Object.entries(fields)) this.values[name] = FIELDS[name]?.kind === "checkbox" && text !== "true" ? "" : text;
    for (const [header, said] of Object.entries(JSON.parse(meanings || "{}"))) {
      this.corrections.set(header, said?.means ? said : { means: said ?? "ignore" });
    }
    this.readAgain();
  }

  filesOf = (name) => this.values[name] ?? [];
  isGiven = (name) => Boolean(this.values[name]?.length);

  /** The lists of the form's `needs` that no field meets yet. */
  get lacking() {
    const needs = this.standIn ? [["samples", "plots", "manifest"]] : this.form.needs;
    return needs.filter((names) => !names.some(this.isGiven));
  }

  set(name, value) {
    this.values[name] = value;
    this.error = null;
    name === "name" ? redraw() : this.readAgain();
  }

  async addFiles(name, chosen) {
    const kept = [];
    for (const file of this.filesOf(name)) {
      // Another supplier's file may have the same name. It is the same file if it looks it, or has changed on disk.
      const twin = chosen.find((each) => each.name === file.name);
      const isAnother = twin && !file.kept && (twin.size !== file.size || twin.lastModified !== file.lastModified) && (await contentOf(file));
      if (!twin || isAnother) kept.push(file);
    }
    // One header can mean something else in another sheet.
    for (const [header, said] of this.corrections) {
      if (said.group && said.group === FIELDS[name].group) this.setAside.set(header, said);
    }
    this.setAside.forEach((_, header) => this.corrections.delete(header));
    this.set(name, [...kept, ...chosen]);
  }

  /** With no `means`, the correction is undone. */
  correct(header, said) {
    said.means ? this.corrections.set(header, said) : this.corrections.delete(header);
    this.setAside.delete(header);
    this.readAgain();
  }

  /** Ask for a new preview once the typing pauses. One is under way at a time, and only the latest form's is shown. */
  async readAgain() {
    this.#version += 1;
    this.preview = this.lacking.length ? null : { data: this.preview?.data, stale: true };
    redraw();
    if (this.#previewing) return;
    this.#previewing = true;
    while (this.preview?.stale) {
      const asked = this.#version;
      await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
      if (asked !== this.#version) continue;
      const answer = await this.#post("preview", { job: this.job }).then((data) => ({ data }), (error) => ({ error }));
      if (asked === this.#version) this.preview = answer;
    }
    this.#previewing = false;
    redraw();
  }

  /** The name of the new batch, or null if it was refused. */
  async send() {
    Object.assign(this, { busy: true, error: null });
    redraw();
    const run = await this.#post(this.job, { tables: "false" }).then((answer) => answer.run, (error) => ((this.error = error), null));
    this.busy = false;
    redraw();
    return run;
  }

  async #post(route, query) {
    return request(withQuery(route, { ...query, replaces: this.replaces }), { method: "POST", body: await this.#body() });
  }

  /** Empty fields are sent too, since a batch that is replaced would otherwise lend its own. */
  async #body() {
    const body = new FormData(), changed = [];
    for (const name of [...this.form.main, ...this.form.more]) {
      if (FIELDS[name].kind !== "file") body.append(name, this.values[name] ?? "");
      for (const file of FIELDS[name].kind === "file" ? this.filesOf(name) : []) {
        const content = file.kept || (await contentOf(file));
        if (file.kept) body.append("keep", `${name}/${file.name}`);
        else if (content) body.append(name, content, file.name);
        else changed.push(file);
      }
    }
    changed.forEach((file) => this.changedOnDisk.add(file));
    if (changed.length) {
      throw new Error(`${changed.map((file) => file.name).join(", ")} has changed on disk since you chose it, and the browser may not read it again. Choose it again.`);
    }
    if (this.standIn && !this.isGiven("samples") && !this.isGiven("manifest")) body.append("manifest", this.standIn);
    if (this.replaces && !body.has("keep")) body.append("keep", "");
    const meanings = [...this.corrections].map(([header, { means, unit, material }]) => [header, { means, unit, material }]);
    body.append("meanings", meanings.length ? JSON.stringify(Object.fromEntries(meanings)) : "");
    return body;
  }
}
