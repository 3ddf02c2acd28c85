// A chat over /v1/chat/completions, as any client would hold it.

import { call, events, explain } from "./api.js";
import { byId, duration, element, keepInStep, setText } from "./dom.js";

const NEAR_END_PIXELS = 40;
const ENDINGS = { length: "cut off at the length limit", content_filter: "refused" };

let messages = [];
let running = null; // the AbortController of the answer that is streaming
let chosen = null; // the model that the user picked

export function setUpPlayground(poll) {
  const prompt = byId("prompt");
  const send = () => {
    if (!running && prompt.value.trim()) converse(prompt.value, poll);
  };
  byId("composer").addEventListener("submit", (event) => {
    event.preventDefault();
    if (running) running.abort();
    else send();
  });
  prompt.addEventListener("keydown", (event) => {
    if (event.key === "Escape") running?.abort();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  });
  byId("model").addEventListener("change", ({ target }) => (chosen = target.value));
  byId("new-chat").addEventListener("click", () => {
    running?.abort();
    messages = [];
    byId("chat").replaceChildren();
    prompt.focus();
  });
}

export function showModels(models) {
  const select = byId("model");
  keepInStep(select, models, { key: String, create: (name) => new Option(name, name) });
  const wanted = models.includes(chosen) ? chosen : models[0];
  if (select.value !== wanted) select.value = wanted;
}

async function converse(text, poll) {
  const history = messages;
  const question = { role: "user", content: text };
  const reply = new Reply(text);
  byId("prompt").value = "";
  setRunning(new AbortController());
  try {
    const request = { model: byId("model").value, messages: [...history, question], stream: true };
    const options = { method: "POST", body: JSON.stringify(request), signal: running.signal };
    for await (const event of events(await call("/v1/chat/completions", options))) reply.add(event);
    reply.end("quiet", reply.summary());
  } catch (error) {
    if (running.signal.aborted) reply.end("quiet", "Stopped");
    else reply.end("problem", explain(error));
    // A prompt that got no answer goes back to the box, for another try.
    if (!reply.text && history === messages) byId("prompt").value ||= text;
  }
  if (reply.text) history.push(question, { role: "assistant", content: reply.text });
  setRunning(null);
  poll();
}

function setRunning(controller) {
  running = controller;
  setText(byId("send"), running ? "Stop" : "Send");
  byId("chat").ariaBusy = String(running !== null);
}

class Reply {
  text = "";
  #thoughts = element("div", "thoughts");
  #answer = element("div", "answer");
  #note = element("div", "note quiet", "Waiting for the agent…");
  #began = performance.now();
  #firstToken = null;
  #agent = "";
  #ending;
  #isScrollDue = false;

  constructor(question) {
    const chat = byId("chat");
    chat.append(element("div", "question", question), this.#thoughts, this.#answer, this.#note);
    chat.scrollTop = chat.scrollHeight;
  }

  add({ model, choices: [{ delta, finish_reason: finish }] }) {
    this.#agent = model;
    this.#ending = ENDINGS[finish];
    if (!delta.content && !delta.reasoning_content) return;
    this.#firstToken ??= this.#seconds();
    this.#followEnd();
    setText(this.#note, model);
    if (delta.reasoning_content) this.#thoughts.append(delta.reasoning_content);
    if (delta.content) this.#answer.append(delta.content);
    this.text += delta.content ?? "";
  }

  summary() {
    const times = `first token ${duration(this.#firstToken)} · total ${duration(this.#seconds())}`;
    return [this.#agent, times, this.#ending].filter(Boolean).join(" · ");
  }

  end(tone, note) {
    this.#followEnd();
    this.#note.className = `note ${tone}`;
    setText(this.#note, note);
  }

  #seconds() {
    return (performance.now() - this.#began) / 1000;
  }

  /** Scrolls along unless the user has scrolled up; once a frame, as measuring forces a layout. */
  #followEnd() {
    if (this.#isScrollDue) return;
    this.#isScrollDue = true;
    const chat = byId("chat");
    const isAtEnd = chat.scrollHeight - chat.scrollTop - chat.clientHeight < NEAR_END_PIXELS;
    requestAnimationFrame(() => {
      this.#isScrollDue = false;
      if (isAtEnd) chat.scrollTop = chat.scrollHeight;
    });
  }
}
