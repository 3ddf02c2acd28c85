// Time to first token, one dot for each request. The scale is logarithmic, since a cold start takes
// a hundred times as long as a warm turn.

import { byId, duration, element, setText } from "./dom.js";

const SHORTEST_SECONDS = 0.001;
const COLOURS = 6;
const [LEFT, RIGHT, TOP, BOTTOM] = [2, 98, 6, 94]; // in percent

const agentOf = (request) => request.agent.split("/")[0];
const height = (request) => Math.log10(Math.max(request.first_token_seconds, SHORTEST_SECONDS));

const colours = new Map(); // an agent keeps its colour for as long as the page is open

export function showPlot(requests) {
  const timed = requests.filter((request) => request.first_token_seconds !== null);
  byId("first-token").hidden = timed.length === 0;
  if (timed.length === 0) return;

  const low = Math.floor(Math.min(...timed.map(height)));
  const high = Math.max(Math.ceil(Math.max(...timed.map(height))), low + 1);
  const y = (power) => `${BOTTOM - ((power - low) / (high - low)) * (BOTTOM - TOP)}%`;
  const x = (index) => `${LEFT + ((index + 0.5) / timed.length) * (RIGHT - LEFT)}%`;
  const marks = [];
  for (let power = low; power <= high; power++) {
    marks.push(shape("line", { x1: 0, x2: "100%", y1: y(power), y2: y(power) }));
    marks.push(shape("text", { x: -8, y: y(power) }, duration(10 ** power)));
  }
  timed.forEach((request, index) => {
    const tip = shape("title", {}, `${request.agent}: ${duration(request.first_token_seconds)}`);
    const place = { cx: x(index), cy: y(height(request)), r: 3.5 };
    marks.push(shape("circle", { ...place, class: colour(agentOf(request)) }, tip));
  });
  byId("plot").replaceChildren(...marks);

  const agents = [...new Set(timed.map(agentOf))];
  byId("legend").replaceChildren(...agents.map((id) => element("span", `state ${colour(id)}`, id)));
  const sorted = timed.map((request) => request.first_token_seconds).sort((a, b) => a - b);
  const at = (share) => duration(sorted[Math.ceil(sorted.length * share) - 1]);
  setText(byId("plot-summary"), `Time to first token: median ${at(0.5)}, 95% within ${at(0.95)}`);
}

function colour(agent) {
  if (!colours.has(agent)) colours.set(agent, `series-${colours.size % COLOURS}`);
  return colours.get(agent);
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}
