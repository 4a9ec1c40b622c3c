"""The boundary between the tests' process and the program's. docs/tests.md says what crosses.

Both sides run this code. Nothing that reaches the tests is run, unpickled or imported by a name
that the program chose.
"""
