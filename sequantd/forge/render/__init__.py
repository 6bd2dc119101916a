"""The text of pull requests and comments, in Markdown."""
