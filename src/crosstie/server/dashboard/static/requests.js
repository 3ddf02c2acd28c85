// The panel of recent requests.

import { byId, duration, element, keepInStep } from "./dom.js";
import { showPlot } from "./plot.js";

const CLIENT_LEFT = 499;

// The number alone would repeat after the server restarts.
const key = (request) => `${request.number} ${request.time}`;

let drawn;

export function showRequests(requests) {
  const newest = requests.length ? key(requests.at(-1)) : "";
  if (newest === drawn) return;
  drawn = newest;
  keepInStep(byId("requests"), requests.toReversed(), { key, create: row });
  showPlot(requests);
}

function row(request) {
  const left = request.status === CLIENT_LEFT;
  const tone = request.status === 200 ? "good" : request.status < 500 ? "warn" : "bad";
  const label = element("span", `state ${left ? "" : tone}`, left ? "Left" : request.status);
  const status = element("td", "", label);
  if (request.error) {
    const cause = element("div", "detail", request.error);
    status.replaceChildren(element("details", "", element("summary", "", label), cause));
  }
  const { input_tokens: input, output_tokens: output } = request;
  const tokens = input || output ? `${input.toLocaleString()} / ${output.toLocaleString()}` : "–";
  const time = new Date(request.time * 1000).toLocaleTimeString([], { hourCycle: "h23" });
  return element(
    "tr",
    "",
    element("td", "time optional", time),
    element("td", "", request.agent ?? "–"),
    element("td", "optional", request.api),
    status,
    element("td", "number", duration(request.first_token_seconds)),
    element("td", "number", duration(request.seconds)),
    element("td", "number optional", tokens),
  );
}
