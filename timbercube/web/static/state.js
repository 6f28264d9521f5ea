// The page's one state, held in the URL's fragment. Controls only change it, and `page.js` draws everything from it.
//
//   view      queue (the default), suppliers, layers, batches or new
//   run       the run's name
//   shipment, sample, row    what is open. Ids decide; the row only tells apart rows that share an id.
//   search, verdict, action, decision, supplier, offset    the list's filters and page
//   pick      "first" or "last": open that entry as soon as the list has come
//   map, layer, table, job   the chosen map, cube layer, table and kind of new batch

export const NOTHING_OPEN = { shipment: null, sample: null, row: null, pick: null };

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
