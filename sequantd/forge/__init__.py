"""Where issues come from and pull requests go: GitHub, or a task file."""
