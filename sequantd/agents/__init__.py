"""Coding agents: what they are told, and the drivers that run them.

To add an agent, write a package like `aider/` that declares its `CAPABILITIES` and implements `driver.Driver`.
Register it in `registry.py`, and allow its name in `model.options.Agent`, against which settings are validated.
"""
