"""Asks Claude Code a question, then streams the answer to a second one."""

import asyncio
import sys

import crosstie


async def main() -> None:
    claude = crosstie.get_agent_by_id("claude")
    if not (claude and claude.installed):
        sys.exit("Claude Code is not installed. Run `npm install -g @anthropic-ai/claude-code`.")

    async with crosstie.AcpManager() as manager:
        session = await manager.spawn("claude")
        print(await manager.send_prompt(session.id, "Explain quantum computing in 100 words."))

        async for update in manager.stream(session.id, "Now in one sentence."):
            if update["sessionUpdate"] == "agent_message_chunk":
                print(update["content"].get("text", ""), end="", flush=True)
        print()


asyncio.run(main())
