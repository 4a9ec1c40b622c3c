"""Prints, as one line of JSON, what evalharness does on this host: SAMPLES_FOLDER KIND...

The limits are tried on those kinds of job.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from evalharness.rewards import code_reward
from evalharness.sandbox.host import examine_host

SCENARIOS = Path(__file__).parents[1] / "sandbox/scenarios.py"


def verdicts(dataset, samples):
    with tempfile.NamedTemporaryFile() as file:
        command = ["evaluate", "--dataset", dataset, "--samples", samples, "--base-only"]
        command = [sys.executable, "-m", "evalharness", *command, "--output-file", file.name]
        subprocess.run(command, check=True, stdout=sys.stderr)
        tasks = json.loads(Path(file.name).read_text())["eval"]
    return {task: rows[0].get("failure", {}).get("kind") for task, rows in tasks.items()}


def main(folder, *capped):
    guards = examine_host().config.guards
    found = {"guards": vars(guards)}
    for task, kinds in {"probes": ["python", "command"], "caps": capped}.items():
        script = [sys.executable, SCENARIOS, json.dumps(vars(guards)), task]
        found[task] = {k: json.loads(subprocess.check_output([*script, k])) for k in kinds}
    completions = ["def f(x): return 2 * x", "def f(x): return x", "raise SystemExit"]
    tests = ["assert f(2) == 4"] * 3
    found["rewards"] = code_reward(tests_column="tests")(completions, tests=tests)
    found["python"] = verdicts("humaneval", f"{folder}/python.jsonl")
    found["cpp"] = verdicts("multiple-humaneval-cpp", f"{folder}/cpp.jsonl")
    print(f"\nFOUND {json.dumps(found)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
