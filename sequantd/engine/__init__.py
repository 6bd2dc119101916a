"""The supervisor, one actor for each issue, and the steps that actors perform."""
