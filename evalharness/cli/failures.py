"""The lines that `show` prints."""

import re
from collections.abc import Iterator, Sequence

from evalharness.storage.judged_runs import JudgedRun, Row, failed_suite, failure_reason


def overview(run: JudgedRun) -> Iterator[str]:
    passed = total = 0
    for task_id, rows in run.tasks.items():
        for number, row in enumerate(rows):
            total += 1
            if suite := failed_suite(row):
                sample = f" sample {number}" if len(rows) > 1 else ""
                yield f"{task_id}{sample} ({suite}): {failure_reason(row)}"
            else:
                passed += 1
    yield f"{passed} of {total} samples passed, over {len(run.tasks)} tasks."
    if cut_off := run.coverage.get("cut_off"):
        yield f"Cut off by the token limit: {cut_off} of {total} answers"
    yield from run.remarks
    if missing := run.coverage.get("missing_tasks"):
        yield f"PARTIAL: {len(missing)} of the benchmark's tasks have no sample."


def programs(task_id: str, rows: Sequence[Row]) -> Iterator[str]:
    for number, row in enumerate(rows):
        plus = f", plus {row['plus_status']}" if row.get("plus_status") else ""
        yield f"{task_id} sample {number}: base {row['base_status']}{plus}"
        failure = row.get("failure", {})
        if "diff" in row:
            yield from row["diff"].splitlines() or ["No file was changed."]
        else:
            yield from _numbered(row["solution"], failure.get("line"))
        if failure:
            yield ": ".join(filter(None, [failure["kind"], failure.get("message")]))
            for key in ("call", "expected", "actual"):
                if key in failure:
                    yield f"  {key + ':':9} {failure[key]}"
        elif reason := failure_reason(row):
            yield reason
        yield ""


def _numbered(program: str, blamed: int | None) -> Iterator[str]:
    # Python counts only these as line ends, unlike str.splitlines.
    for place, line in enumerate(re.split(r"\r\n|\r|\n", program.rstrip()), 1):
        yield f"{'>' if place == blamed else ' '}{place:4} | {line}"
