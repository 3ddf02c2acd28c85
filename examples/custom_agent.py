"""Registers a CLI of your own as an agent. A line of Python stands in for it here."""

import asyncio
import sys

import crosstie

MY_CLI = "while True: print(input('my> ').upper())"


async def main() -> None:
    crosstie.set_custom_agents(
        [
            {
                "id": "my-cli",
                "name": "My CLI",
                "binary": sys.executable,
                "spawn_args": ["-c", MY_CLI],
                "ready_pattern": "^my> $",
            }
        ]
    )
    async with crosstie.AcpManager() as manager:
        session = await manager.spawn("my-cli")
        print(await manager.send_prompt(session.id, "Hello from my own agent"))


asyncio.run(main())
