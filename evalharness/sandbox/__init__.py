"""Runs a command or a Python job under a policy. It knows nothing of tests or verdicts."""
