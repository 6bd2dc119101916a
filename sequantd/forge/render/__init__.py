"""The text of pull requests and comments."""
