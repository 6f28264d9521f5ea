// A view's list: its search, its filters, its pages, and walking it with the keys.
//
// A list's `entries` each have the change of state that `opens` it, whether it is `current`, and its `cells`.

import { load, withQuery } from "./api.js";
import { html } from "./lit-html.js";
import { choice, count, DECIDED, entry, paragraph, spaced, TYPING_PAUSE_MS, VERDICTS, when } from "./parts.js";
import { go, link, NOTHING_OPEN, state } from "./state.js";

export const PAGE_ROWS = 100;
const MOST_SUPPLIERS_OFFERED = 1000;
const NO_FILTERS = { verdict: null, action: null, decision: null, supplier: null, from: null, to: null, changed: null };

/** The change of state that closes what is open. In other views, `supplier` is a filter. */
const closing = () => (state().view === "suppliers" ? { ...NOTHING_OPEN, supplier: null } : NOTHING_OPEN);

/** The link to another list. It closes what is open, so that no buttons are left beside a list that they are not for. */
export const relist = (changes) => link({ ...closing(), offset: null, ...changes });

/** One page of a list. A search waits for a pause in the typing. */
export function loadList(route, { search, offset }, filters = {}) {
  return load(withQuery(route, { search: search?.trim(), ...filters, offset }), search ? TYPING_PAUSE_MS : 0);
}

/** `listed` is the answer that the `entries` were made of, and each is one `noun`. */
export function pagedList({ controls, heading, listed, entries, noun, isOpen }) {
  const current = entries?.find((each) => each.current), hidden = listed.data?.hidden;
  // Tab stops at one entry only, so that the details are near. The arrow keys reach the others.
  const line = (each) => entry(link(each.opens), each.cells, each.current, each === (current ?? entries[0]));
  return html`
    <div class="controls">
      ${controls}
      <p id="count" class="quiet">${listed.data ? count(listed.data.total, noun) : " "}</p>
      ${hidden ? html`<p id="hidden" class="notice">The filters hide ${count(hidden, noun)} that the search finds.
        <a href=${relist(NO_FILTERS)}>Clear the filters</a></p>` : null}
      ${paragraph("notice", isOpen && entries && !current && `The open ${noun} is not in this list.`)}
    </div>
    ${heading}
    <div id="queue" class="list">${when(listed, ({ total }) => [entries.map(line), pager(total)])}</div>`;
}

/** The state follows every key. With `opens`, Enter opens the closest match. */
export function searchBox(placeholder, { opens = true } = {}) {
  function search(text, changes) {
    // Back should return to what was open, and not step through the letters.
    const wasOpen = Object.keys(closing()).some((name) => state()[name]);
    go(relist({ search: text, ...changes }), { replace: Boolean(state().search) && !wasOpen });
  }
  const onKey = ({ key, target }) => opens && key === "Enter" && search(target.value, { pick: "first" });
  return html`<input id="search" type="search" maxlength="200" aria-label="Search" placeholder=${placeholder}
    .value=${state().search ?? ""} @input=${({ target }) => search(target.value)} @keydown=${onKey}>`;
}

/** A drop-down list that sets the filter `name`. A value from a link is offered too, even if `options` lacks it. */
export function filter(name, options, unset = `Any ${name}`) {
  const chosen = state()[name], known = !chosen || options.some(([value]) => value === chosen);
  const all = [["", unset], ...options, ...(known ? [] : [[chosen, chosen]])];
  return choice(`Filter by ${name}`, all, chosen, (value) => go(relist({ [name]: value })));
}

/** The filters of a list of shipments. `actions` are [value, label], and `suppliers` is the route that lists those. */
export function shipmentFilters(actions, suppliers) {
  const names = load(`${suppliers}?limit=${MOST_SUPPLIERS_OFFERED}`).data?.entries.map((each) => each.supplier) ?? [];
  return [
    filter("verdict", VERDICTS.map((name) => [name, spaced(name)])),
    filter("action", actions),
    filter("decision", [["none", "undecided"], ...Object.entries(DECIDED)]),
    filter("supplier", names.sort().map((name) => [name, name])),
  ];
}

/** A column's heading that sorts by it. `sort` is the column's name, with a minus sign for the reverse. */
export function sorter(column, label) {
  const { sort } = state(), arrow = { [column]: " ↑", [`-${column}`]: " ↓" }[sort];
  return html`<a href=${relist({ sort: sort === column ? `-${column}` : column })}>${label}${arrow}</a>`;
}

export function pager(total) {
  const offset = Number(state().offset) || 0, last = Math.min(offset + PAGE_ROWS, total);
  if (!offset && total <= PAGE_ROWS) return null;
  return html`<p class="pager">
    <a href=${relist({ offset: Math.max(offset - PAGE_ROWS, 0) })} ?hidden=${!offset}>← Previous</a>
    <span class="quiet">${(offset + 1).toLocaleString("en")} to ${last.toLocaleString("en")}</span>
    <a href=${relist({ offset: last })} ?hidden=${last >= total}>Next →</a>
  </p>`;
}

const keyOf = (each) => each && JSON.stringify(each.opens);

// The open entry's neighbours at the time when it was opened. A decision may move it, or take it off the list.
let opened = null;

/** After each drawing. */
export function rememberPlace({ entries, isOpen }) {
  const index = entries?.findIndex((each) => each.current) ?? -1;
  if (!isOpen) opened = null;
  if (index < 0 || keyOf(entries[index]) === opened?.key) return;
  opened = { key: keyOf(entries[index]), index, above: keyOf(entries[index - 1]), below: keyOf(entries[index + 1]) };
}

/** Open the entry below (`step` 1) or above (-1) the open one, going from page to page. */
export function walk({ entries, total }, step) {
  const offset = (Number(state().offset) || 0) + step * PAGE_ROWS, next = neighbour(entries, step);
  if (next) go(link(next.opens));
  else if (offset >= 0 && offset < total) go(relist({ offset, pick: step > 0 ? "first" : "last" }));
}

function neighbour(entries, step) {
  if (!opened) return entries[0];
  const remembered = entries.find((each) => keyOf(each) === (step > 0 ? opened.below : opened.above));
  const index = entries.findIndex((each) => each.current);
  if (remembered || index >= 0) return remembered ?? entries[index + step];
  return entries[step > 0 ? opened.index : opened.index - 1];
}
