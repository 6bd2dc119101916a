"""Git: the binary for whatever changes something, dulwich for questions about history."""
