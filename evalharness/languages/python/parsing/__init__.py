"""Finding a Python program in an answer. Nothing here runs it."""
