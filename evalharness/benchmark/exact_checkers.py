"""LiveCodeBench's comparisons, which allow no tolerance."""

SAME_VALUE = """
def check(args, actual, expected):
    return (list(actual) if isinstance(actual, tuple) else actual) == expected
"""
SAME_NUMBERS = """
from decimal import Decimal

def check(args, actual, expected):
    ours, theirs = actual.strip().split("\\n"), expected.strip().split("\\n")
    return len(ours) == len(theirs) and all(
        a.strip() == e.strip() or [*map(Decimal, a.split())] == [*map(Decimal, e.split())]
        for a, e in zip(ours, theirs)
    )
"""
