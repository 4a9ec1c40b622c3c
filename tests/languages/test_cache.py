"""A verdict is taken from the cache only while the language's libraries are the same."""

import json
import subprocess
import sys

import pytest

from tests.conftest import need_toolchain
from tests.judging import read_results, write_samples

pytestmark = pytest.mark.long

CARD = """
language = "javascript"
source.path = "rows.jsonl"
task = {id = "Answer", question = "Print the answer."}
tests.io = "tests"
"""


def test_a_program_is_judged_again_once_its_library_is_installed(tmp_path, monkeypatch):
    need_toolchain("javascript")
    modules = tmp_path / "modules"
    modules.mkdir()
    monkeypatch.setenv("NODE_PATH", str(modules))
    (tmp_path / "card.toml").write_text(CARD)
    (tmp_path / "rows.jsonl").write_text(json.dumps({"tests": {"inputs": [""], "outputs": ["42"]}}))
    sample = {"task_id": "Answer", "solution": "console.log(require('answer'));"}
    samples = write_samples(tmp_path / "a.jsonl", [sample])

    def score():
        words = ["evaluate", "--dataset", "card.toml", "--samples", samples]
        subprocess.run([sys.executable, "-m", "evalharness", *words], cwd=tmp_path, check=True)
        return read_results(samples)["pass_at_k"]["base"]["pass@1"]

    assert score() == 0
    (modules / "answer.js").write_text("module.exports = 42;")
    assert score() == 1
