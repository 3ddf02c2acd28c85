"""Between the Gateway's messages and ACP's. Nothing in here does I/O."""
