"""One module for each language: how its programs are found in an answer, built and run."""
