"""Asks the first agent that can answer: one that is missing, logged out or limited is skipped."""

import asyncio
import sys

import crosstie


async def main(prompt: str) -> None:
    for agent_id in ("claude", "codex", "gemini"):
        try:
            async with crosstie.AcpManager() as manager:
                session = await manager.spawn(agent_id)
                print(f"{agent_id}: {await manager.send_prompt(session.id, prompt)}")
                return
        except crosstie.UnavailableError as error:
            print(error, file=sys.stderr)
    sys.exit("No agent could answer.")


asyncio.run(main(" ".join(sys.argv[1:]) or "Hello!"))
