"""The supervisor, an actor per issue, and the steps that actors perform."""
