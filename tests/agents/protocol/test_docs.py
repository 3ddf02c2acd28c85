import re
import tomllib
from pathlib import Path

from crosstie import catalog
from crosstie.agents.builtin import AGENTS

PAGE = (Path(__file__).parents[3] / "docs/agents.md").read_text()


def test_the_table_lists_every_agent_with_its_alias_and_drivers():
    rows = re.findall(r"(?m)^\| `([\w-]+)` \| ?`?([\w-]*)`? \| .* \| `(\w+)` \| [\w. ]+ \|$", PAGE)
    assert {(agent_id, alias or agent_id, driver) for agent_id, alias, driver in rows} == {
        (spec.id, spec.provider_alias, program.driver)
        for spec in AGENTS.values()
        for program in spec.programs
    }


async def test_the_example_picks_claudes_mode(puppet):
    (example,) = re.findall(r"(?s)```toml\n(.*?)```", PAGE)
    agents = tomllib.loads(example)["agents"]
    catalog.check_agents_config(agents)
    agent = await puppet("claude", args=agents["claude"]["spawn_args"])
    await agent.chat()
    assert [arg for arg in agent.log[0]["argv"] if "permission-mode" in arg] == [
        "--permission-mode"
    ]
