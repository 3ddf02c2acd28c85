"""`crosstie serve`: the agents behind the OpenAI and Anthropic HTTP APIs, and as remote ACP."""
