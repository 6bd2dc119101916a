"""The driver for aider."""
