"""One test runner for each kind of test."""
