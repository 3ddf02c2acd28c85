// An agent behind the official SDK's WebSocket transport. Run it where the SDK is installed:
// node --input-type=module - KEY < this file. It prints its port.
import { createServer } from "node:http";
import { agent, methods } from "@agentclientprotocol/sdk";
import { createNodeWebSocketUpgradeHandler } from "@agentclientprotocol/sdk/experimental/node";
import { AcpServer } from "@agentclientprotocol/sdk/experimental/server";
import { WebSocketServer } from "ws";

let onCancel;

async function prompt({ params: { sessionId, prompt }, client }) {
  const say = (text) =>
    client.notify("session/update", {
      sessionId,
      update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text } },
    });
  const { text } = prompt[0];
  if (text === "exit") process.exit();
  if (text === "wait") {
    const cancelled = new Promise((resolve) => (onCancel = resolve));
    await say("waiting");
    await cancelled;
    return { stopReason: "cancelled" };
  }
  if (text === "ask") {
    const { outcome } = await client.request("session/request_permission", {
      sessionId,
      toolCall: { toolCallId: "1", title: "Deploy" },
      options: [{ optionId: "go", name: "Go", kind: "allow_once" }],
    });
    await say(outcome.optionId);
  } else {
    await say(text);
  }
  return { stopReason: "end_turn" };
}

const createAgent = () =>
  agent({ name: "echo" })
    .onRequest(methods.agent.initialize, () => ({ protocolVersion: 1 }))
    .onRequest(methods.agent.session.new, () => ({ sessionId: crypto.randomUUID() }))
    .onRequest(methods.agent.session.prompt, prompt)
    .onNotification(methods.agent.session.cancel, () => onCancel?.());

const sockets = new WebSocketServer({ noServer: true });
const upgrade = createNodeWebSocketUpgradeHandler(new AcpServer({ createAgent }), sockets);
const server = createServer().on("upgrade", (request, socket, head) => {
  if (request.headers.authorization === `Bearer ${process.argv[2]}`) upgrade(request, socket, head);
  else socket.end("HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n");
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
