"""Reading Markdown as people write it on an issue."""
