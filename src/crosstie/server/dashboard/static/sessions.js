// The panel of live sessions.

import { call, explain } from "./api.js";
import { byId, element, keepInStep, setText } from "./dom.js";

const STATES = {
  running: ["good", "Running"],
  parked: ["warn", "Awaits a tool"],
  idle: ["", "Idle"],
  spare: ["", "Spare"],
  remote: ["good", "Remote ACP"],
};

export function setUpSessions(poll) {
  byId("sessions").addEventListener("click", async ({ target }) => {
    if (!target.matches("button")) return;
    const id = encodeURIComponent(target.closest("tr").dataset.key);
    let problem = "";
    try {
      await call(`/api/dashboard/sessions/${id}`, { method: "DELETE" });
    } catch (error) {
      if (error.status !== 404) problem = explain(error);
    }
    setText(byId("sessions-problem"), problem);
    poll();
  });
}

export function showSessions(sessions, inFlight) {
  const sharers = Map.groupBy(sessions, (session) => session.pid);
  const hadFocus = byId("sessions").contains(document.activeElement);
  keepInStep(byId("sessions"), sessions, {
    key: (session) => session.id,
    create: row,
    update({ cells }, session) {
      const [tone, label] = STATES[session.state] ?? ["", session.state];
      cells[1].firstChild.className = `state ${tone}`;
      setText(cells[1].firstChild, label);
      setText(cells[2], age(session.age_seconds));
      setText(cells[3], memory(session.memory_bytes, sharers.get(session.pid).length));
      cells[3].title = session.pid ? `Process ${session.pid} and its children` : "No process here";
    },
  });
  if (hadFocus && !byId("sessions").contains(document.activeElement)) byId("sessions-title").focus();
  setText(byId("in-flight"), inFlight ? `${inFlight} in flight` : "");
}

function row(session) {
  const stop = element("button", "small", "Stop");
  stop.ariaLabel = `Stop this ${session.agent} session`;
  const agent = element("th", "", session.agent);
  agent.scope = "row";
  const state = element("td", "", element("span"));
  const [age, memory, action] = [0, 1, 2].map(() => element("td", "number"));
  action.append(stop);
  return element("tr", "", agent, state, age, memory, action);
}

function age(seconds) {
  if (seconds < 60) return `${Math.max(0, Math.floor(seconds))} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function memory(bytes, sharers) {
  if (!bytes) return "–";
  return `${Math.round(bytes / 2 ** 20)} MiB${sharers > 1 ? ` for ${sharers}` : ""}`;
}
