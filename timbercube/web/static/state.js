// The page's one state, held in the URL's fragment. Controls only change it, and `page.js` draws everything from it.
//
//   view      register, suppliers, batches, log, new or layers; or queue or batch, which are of one `run`.
//             Without it, a state with a run shows its queue, and any other the register.
//   id        the register's shipment that is open
//   shipment, sample, row    what is open in a run. Ids decide; the row only tells apart rows that share an id.
//   search, verdict, action, decision, supplier, from, to, changed, withdrawn, sort, offset    what the list shows
//   pick      "first" or "last": open that entry as soon as the list has come
//   at        the map's centre and zoom, once its user has moved it
//   map, layer, table        the chosen map, cube layer and table
//   job, replaces, adds      the kind of new batch, and the batch that it replaces or the shipment that it adds to

export const NOTHING_OPEN = { id: null, shipment: null, sample: null, row: null, pick: null, at: null };

export const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** A query string of the values that are given. */
export const query = (values) => `${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;

/** The link to the present state with some changes. Null removes a value. */
export const link = (changes) => `#${query({ ...state(), ...changes })}`;

/** The link to another state, which keeps nothing of the present one. */
export const linkAfresh = (values) => `#${query(values)}`;

/** Follow a link. With `replace`, Back skips the state that is left. */
export function go(href, { replace = false } = {}) {
  if (href !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", href);
  redraw();
}

let draw, due = false;

export function drawWith(drawPage) {
  draw = drawPage;
  addEventListener("hashchange", redraw);
  redraw();
}

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw(state());
  });
}
