"""One module or package per protocol, each with `create_backend(agent: AgentCommand)`."""
