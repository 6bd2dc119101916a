"""What each request does. A file is named after the command of the client that sends it."""
