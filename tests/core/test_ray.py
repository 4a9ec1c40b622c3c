import json
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.conftest import skip_outside_ci
from tests.core.test_evaluate import RIGHT, TASKS, evaluate, only_base
from tests.judging import write_samples

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_two_nodes_give_the_local_verdicts_even_if_one_is_killed():
    pause = "\nimport time\ntime.sleep(0.1)"
    rows = [
        *({**row, "solution": row["solution"] + pause} for row in RIGHT),
        *map(only_base, TASKS),
    ]
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        write_samples(Path(file.name), rows).chmod(0o644)
        scenario = [sys.executable, ROOT / "tests/core/ray_cluster.py", "starter", file.name]
        command = [sys.executable, ROOT / "scripts/unprivileged.py", *scenario]
        found = json.loads(subprocess.check_output(command, timeout=600))
    assert (found["tasks"], found["same"], found["both_judged"]) == (20, True, True)
    assert found["left_at_the_kill"] > 0
    assert found["same_after_the_kill"]
    assert found["leaderboard_runs"] == 3
    assert "cannot judge. Its Python, packages or evalharness" in found["refusal"]


@pytest.mark.long
def test_an_address_without_a_cluster_is_refused_before_ray_starts(tmp_path):
    if not find_spec("ray"):
        skip_outside_ci("needs the ray extra")
    samples = write_samples(tmp_path / "s.jsonl", RIGHT[:1])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = evaluate(samples, "--ray", f"127.0.0.1:{closed.getsockname()[1]}")
    assert (result.exit_code, "No Ray cluster answers" in result.stderr) == (1, True)
    assert evaluate(samples, "--ray", "local").exit_code == 2
