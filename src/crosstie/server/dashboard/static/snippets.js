// Snippets for common clients. They name the key's variable, so that none holds the key.

import { BASE } from "./api.js";
import { byId, setText } from "./dom.js";

const COPIED_MS = 3000;

const quoted = JSON.stringify;
const word = (text) => (/^[\w:/.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
const MESSAGES = '[{"role": "user", "content": "Say hello"}]';

const SNIPPETS = {
  curl: (model) => `curl ${word(`${BASE}/v1/chat/completions`)} \\
  -H "Authorization: Bearer $CROSSTIE_API_KEY" \\
  -H "Content-Type: application/json" \\
  -d ${word(`{"model": ${quoted(model)}, "messages": ${MESSAGES}}`)}`,

  "Python: openai": (model) => `import os
from openai import OpenAI

client = OpenAI(
    base_url=${quoted(`${BASE}/v1`)},
    api_key=os.environ["CROSSTIE_API_KEY"],
)
reply = client.responses.create(model=${quoted(model)}, input="Say hello")
print(reply.output_text)`,

  "Python: anthropic": (model) => `import os
from anthropic import Anthropic

client = Anthropic(
    base_url=${quoted(BASE)},
    api_key=os.environ["CROSSTIE_API_KEY"],
)
reply = client.messages.create(
    model=${quoted(model)},
    max_tokens=1024,
    messages=${MESSAGES},
)
print(reply.content[-1].text)`,

  JavaScript: (model) => `const response = await fetch(${quoted(`${BASE}/v1/chat/completions`)}, {
  method: "POST",
  headers: { authorization: \`Bearer \${process.env.CROSSTIE_API_KEY}\` },
  body: JSON.stringify({
    model: ${quoted(model)},
    messages: [{ role: "user", content: "Say hello" }],
  }),
});
console.log((await response.json()).choices[0].message.content);`,

  aider: (model) => `OPENAI_API_BASE=${word(`${BASE}/v1`)} \\
OPENAI_API_KEY="$CROSSTIE_API_KEY" \\
aider --model ${word(`openai/${model}`)}`,
};

let timer;

export function setUpSnippets() {
  byId("client").append(...Object.keys(SNIPPETS).map((name) => new Option(name)));
  byId("client").addEventListener("change", showSnippet);
  byId("model").addEventListener("change", showSnippet);
  byId("copy").addEventListener("click", copy);
}

export function showSnippet() {
  setText(byId("snippet"), SNIPPETS[byId("client").value](byId("model").value));
}

async function copy() {
  try {
    await navigator.clipboard.writeText(byId("snippet").textContent);
    setText(byId("copied"), "Copied");
  } catch {
    // A page that comes from another host over plain HTTP has no clipboard.
    getSelection().selectAllChildren(byId("snippet"));
    setText(byId("copied"), "Selected; now press the copy key");
  }
  clearTimeout(timer);
  timer = setTimeout(() => setText(byId("copied"), ""), COPIED_MS);
}
