"""GitLab as a tracker and a forge."""
