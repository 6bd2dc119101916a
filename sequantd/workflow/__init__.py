"""The workflow as data and pure functions: no clock, file, process or network. Start at `decide`."""
