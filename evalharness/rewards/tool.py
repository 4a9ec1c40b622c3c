"""A tool for the policy, in the form that TRL's `tools` takes."""

from functools import partial


def run_python(code: str) -> str:
    """Run a Python script in a sandbox, and return what it prints, followed by any error.

    Args:
        code: The whole script. Nothing is kept from earlier calls.

    Returns:
        What the script printed.
    """
    from evalharness.judge.startup import fit_to_memory
    from evalharness.languages.python.running import run_snippet
    from evalharness.rewards.judges import JUDGES
    from evalharness.verdicts import Limits, Rules

    if not isinstance(code, str):
        raise TypeError("code must be a string")
    job = partial(run_snippet, code, Rules(fit_to_memory(Limits())))
    return str(JUDGES.get(None, None).pool.submit(job, urgency=1).result())
