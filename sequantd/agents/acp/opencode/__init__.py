"""The preset for opencode."""
