"""Coding agents: what they are told, and the drivers that run them."""
