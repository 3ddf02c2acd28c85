// The panel of agents.

import { call, explain } from "./api.js";
import { byId, element, keepInStep, setText } from "./dom.js";

const STATES = {
  checking: ["", "Checking…"],
  ready: ["good", "Logged in"],
  logged_out: ["warn", "Not logged in"],
  limited: ["warn", "Rate limited"],
  failing: ["bad", "Failing"],
  unknown: ["", "Unknown until it answers"],
  unconfigured: ["", "No Gateway is configured"],
};

export function setUpAgents(poll) {
  byId("refresh").addEventListener("click", async () => {
    try {
      await call("/api/dashboard/refresh", { method: "POST" });
      poll();
    } catch (error) {
      setText(byId("agents-problem"), explain(error));
    }
  });
}

export function showAgents({ agents, busy, problem }) {
  const present = agents.filter((agent) => agent.state !== "missing");
  const missing = agents.filter((agent) => agent.state === "missing");
  keepInStep(byId("agents"), present, { key: JSON.stringify, create: row });
  // Not `disabled`, which would drop the keyboard's focus.
  byId("refresh").ariaDisabled = String(busy);
  setText(byId("agents-problem"), problem ?? "");
  const none = "No agent is installed. The model demo works without one.";
  setText(byId("no-agents"), busy ? "Looking for agents…" : none);
  const [summary, names] = byId("missing").children;
  byId("missing").hidden = missing.length === 0;
  setText(summary, `${missing.length} more are not installed`);
  setText(names, missing.map((agent) => agent.id).join(", "));
}

function row(agent) {
  const [tone, label] = STATES[agent.state];
  const login = element("td", "", element("span", `state ${tone}`, label));
  if (agent.detail) login.append(element("div", "detail", detail(agent)));
  const name = element("th", "", agent.id);
  if (agent.name.toLowerCase() !== agent.id) name.append(" ", element("span", "quiet", agent.name));
  name.scope = "row";
  return element("tr", "", name, element("td", "", agent.version ?? "–"), login);
}

function detail({ state, detail, login_command: command }) {
  const lacksRemedy = state === "logged_out" && command && !detail.includes(command);
  return lacksRemedy ? `${detail} Run \`${command}\`.` : detail;
}
