// Asking the server. Answers are kept by their URL, so a late answer can never stand in for another.

import { query, redraw } from "./state.js";

const RETRY_MS = 2000;
const answers = new Map();
let wanted = new Set();
export let serverIsDown = false;

/** What the server wrote into the page: the user and their map key, the cube's title and bounds, and the file formats. */
export const server = JSON.parse(document.body.dataset.server);

// Tabs share one cookie. With this, the server refuses a tab that someone else has signed in behind.
const asUser = server.user && { "Timbercube-User": [server.user.name, server.user.organisation].map(encodeURIComponent).join("/") };

/** A route's path, with its parts escaped: path`runs/${name}`. */
export const path = (fixed, ...parts) => String.raw(fixed, ...parts.map(encodeURIComponent));
export const withQuery = (route, values) => (query(values) ? `${route}?${query(values)}` : route);

/** A refusal is thrown as an error that has the `status` and the whole `answer`. */
export async function request(url, options) {
  const response = await fetch(url, { ...options, headers: { ...options?.headers, ...asUser } }).catch(() => null);
  const body = await response?.json().catch(() => null);
  // A connection can break in the middle of an answer, and a proxy answers 502 or 504 for a server that is down.
  if (!response || (response.status === 200 && !body) || [502, 504].includes(response.status)) {
    awaitServer();
    throw Object.assign(new Error("The server does not answer."), { outage: true });
  }
  // The token was withdrawn, so this address now gives the sign-in page.
  if (response.status === 401) location.reload();
  if (!response.ok) throw Object.assign(new Error(body?.detail ?? `The server answered ${response.status}.`), { status: response.status, answer: body });
  return body;
}

/**
 * `{ data }` or `{ error, status }` once the answer has come, and `{}` until then. The page is drawn again when it comes.
 * With a `pause` in milliseconds, the server is asked only if the page still wants the URL after that.
 */
export function load(url, pause = 0) {
  wanted.add(url);
  if (!answers.has(url)) {
    answers.set(url, {});
    pause ? setTimeout(() => answers.has(url) && ask(url), pause) : ask(url);
  }
  return answers.get(url);
}

async function ask(url) {
  const before = answers.get(url), turn = (before.turn = {});
  const answer = await request(url).then((data) => ({ data }), (error) => (error.outage ? before : { error: error.message, status: error.status }));
  if (answers.get(url)?.turn !== turn) return;
  answers.set(url, answer);
  redraw();
}

/** Ask again for what is on the page, or for the URLs that match. The old answers show meanwhile. */
export const refresh = (pattern = /./) => Promise.all([...answers.keys()].filter((url) => pattern.test(url)).map(ask));

/** Whether something on the page still waits for its first answer. */
export const isLoading = () => [...answers.values()].some(({ data, error }) => !data && !error);

/** After each drawing: what it did not use is asked for anew next time. */
export function forgetUnused() {
  for (const url of answers.keys()) if (!wanted.has(url)) answers.delete(url);
  wanted = new Set();
}

async function awaitServer() {
  if (serverIsDown) return;
  serverIsDown = true;
  redraw();
  do await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  while (!(await fetch("healthz").catch(() => null))?.ok);
  serverIsDown = false;
  await refresh();
  redraw();
}
