"""The manual's Perl, installed as it says, on MultiPL-E's tasks."""

import os
import re
import shutil
import subprocess
import sys

from tests.conftest import skip_outside_ci
from tests.judging import read_results, write_samples
from tests.test_docs import ROOT, steps

TASK = "HumanEval_53_add"
COMPLETIONS = {
    "    return $x + $y;\n}\n": "pass",
    "    return $x - $y;\n}\n": "wrong answer",
    "    exit 0;\n}\n": "crash",
    "    return $x + $y;\n}\n__END__\n": "crash",
    "    return $x + ;\n}\n": "compile error",
    "    return $x / 0;\n}\n": "exception",
}


def install(folder):
    blocks = [text for _, text in steps(ROOT / "docs/python.md") if "evalharness_perl" in text]
    source, table = blocks
    assert len(source.splitlines()) + len(table.splitlines()) < 50
    (folder / "evalharness_perl.py").write_text(source)
    (info := folder / "perl-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: perl\nVersion: 1\n")
    (info / "entry_points.txt").write_text(re.sub(r'project\.entry-points\.|"', "", table))


def test_the_manuals_example_adds_perl(shared, tmp_path):
    if not shutil.which("perl") or subprocess.call(["perl", "-MTest::Deep", "-e1"]):
        skip_outside_ci("needs Test::Deep: apt install libtest-deep-perl")
    install(tmp_path)
    rows = [{"task_id": TASK, "completion": completion} for completion in COMPLETIONS]
    rows += [{"task_id": "HumanEval_23_strlen", "solution": "sub strlen { length shift }"}]
    samples = write_samples(tmp_path / "samples.jsonl", rows)
    command = ["evaluate", "--dataset", "multiple-humaneval-pl", "--samples", samples]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "evalharness", *command], env=environment, check=True)
    kinds = {
        task: [row.get("failure", {"kind": "pass"})["kind"] for row in found]
        for task, found in read_results(samples)["eval"].items()
    }
    assert kinds == {TASK: [*COMPLETIONS.values()], "HumanEval_23_strlen": ["pass"]}
