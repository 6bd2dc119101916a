"""The guard, which refuses the tool calls that an agent should never make."""
