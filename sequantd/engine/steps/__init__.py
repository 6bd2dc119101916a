"""How each step of the workflow is performed."""
