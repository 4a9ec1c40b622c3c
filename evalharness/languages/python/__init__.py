"""Python, which runs from the fork server and not as a command."""
