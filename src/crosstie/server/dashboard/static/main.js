// Asks for the key, then keeps every panel up to date.

import { setUpAgents, showAgents } from "./agents.js";
import { Refusal, call, findKey, hasKey, setKey } from "./api.js";
import { byId, setText } from "./dom.js";
import { setUpPlayground, showModels } from "./playground.js";
import { showRequests } from "./requests.js";
import { setUpSessions, showSessions } from "./sessions.js";
import { setUpSnippets, showSnippet } from "./snippets.js";

const POLL_MS = 2000;
const BUSY_POLL_MS = 400; // while agents are being checked
const ANSWER_MS = 10000;

let timer;
let latest = 0; // only the newest poll may draw, as answers can overtake each other

async function poll() {
  const number = ++latest;
  clearTimeout(timer);
  if (!hasKey()) return lock("");
  if (document.hidden) return;
  const outcome = await call("/api/dashboard", { signal: AbortSignal.timeout(ANSWER_MS) })
    .then((response) => response.json())
    .catch((error) => error);
  if (number !== latest) return;
  if (outcome.status === 401) return lock("The server does not accept that key.");
  timer = setTimeout(poll, outcome.roster?.busy ? BUSY_POLL_MS : POLL_MS);
  if (outcome instanceof Refusal) showLink("bad", outcome.message);
  else if (outcome instanceof Error) showLink("bad", "The server does not answer. Trying again.");
  else show(outcome);
}

function show(snapshot) {
  const place = snapshot.workspace ?? "an empty folder";
  const facts = [snapshot.version, `Workspace: ${place}`, `Own tools: ${snapshot.permissions}`];
  setText(byId("about"), facts.join(" · "));
  showLink("good", "Live");
  byId("unlock").hidden = true;
  byId("panels").hidden = false;
  showAgents(snapshot.roster);
  showSessions(snapshot.sessions, snapshot.in_flight);
  showRequests(snapshot.requests);
  showModels(snapshot.models);
  showSnippet();
}

function showLink(tone, text) {
  byId("link").className = `state ${tone}`;
  setText(byId("link"), text);
}

function lock(problem) {
  setKey("");
  showLink("", "");
  setText(byId("about"), "");
  setText(byId("key-problem"), problem);
  byId("panels").hidden = true;
  byId("unlock").hidden = false;
  byId("key").focus();
}

function start() {
  findKey();
  poll();
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  setKey(byId("key").value);
  byId("key").value = "";
  poll();
});
document.addEventListener("visibilitychange", poll);
addEventListener("hashchange", start);
setUpAgents(poll);
setUpSessions(poll);
setUpPlayground(poll);
setUpSnippets();
start();
