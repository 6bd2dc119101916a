"""Reading a shell script to find the commands that it would run."""
