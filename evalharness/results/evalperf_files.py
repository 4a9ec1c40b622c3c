"""EvalPerf's two results files. Its leaderboard reads the brief one, and so do we."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Any

from evalharness.results.efficiency import dps, dps_norm
from evalharness.results.metrics import Tasks
from evalharness.results.result import Result
from evalharness.support.files import replacing

ENDING, BRIEF_ENDING = "evalperf_results.json", "evalperf_results.brief.json"
SCORES = ("dps", "dps_norm", "pass@1")
MOST_SAMPLES = 10_000
NOT_KEPT = "it failed, and a brief file keeps neither the program nor the reason"


def write_evalperf_files(
    start: str, config: Mapping[str, Any], tasks: Tasks, rows: Mapping[str, Any]
) -> Path:
    """`start` is what both paths begin with, and `rows` are the data set's. Gives the brief one."""
    whole = {t: _task(t, results, rows[t]) for t, results in tasks.items()}
    date = f"{datetime.now():%Y-%m-%d %H:%M}"
    known = {name: [t[name] for t in whole.values() if t[name] is not None] for name in SCORES}
    brief = {
        "date": date,
        "config": config,
        "summary": {name: fmean(values) if values else None for name, values in known.items()},
        "eval": {
            task_id: {
                **{name: task[name] for name in SCORES},
                "profiled": [
                    {key: result[key] for key in ("solution", "matching_cluster_idx")}
                    for result in task["results"]
                    if result["profiled"]
                ],
            }
            for task_id, task in whole.items()
        },
    }
    for ending, content in (
        (ENDING, {"date": date, **config, "eval": whole}),
        (BRIEF_ENDING, brief),
    ):
        with replacing(Path(start + ending)) as file:
            file.write(json.dumps(content).encode())
    return Path(start + BRIEF_ENDING)


def _task(task_id: str, results: Sequence[Result], row: Mapping[str, Any]) -> dict[str, Any]:
    def described(result: Result) -> dict[str, Any]:
        figures = result.verdict.figures
        return {
            "solution": result.sample.solution,
            "pass": result.passed,
            "profiled": "cluster" in figures,
            "matching_cluster_idx": figures.get("cluster"),
            **{name: figures.get(name) for name in ("dps", "dps_norm")},
            **({"_num_cpu_instructions": figures["cost"]} if _is_counted(figures) else {}),
        }

    measured = [r.verdict.figures for r in results if "cluster" in r.verdict.figures]
    counted = (figures["reference_costs"] for figures in measured if _is_counted(figures))
    costs = next(counted, [None] * len(row["scores"]))
    return {
        "task_id": task_id,
        "results": [*map(described, results)],
        "ref": [
            {"solution": text, "score": score, "_num_cpu_instructions": cost}
            for text, score, cost in zip(row["reference"], row["scores"], costs, strict=True)
        ],
        "dps": dps(results),
        "dps_norm": dps_norm(results),
        "pass@1": 100 * fmean(bool(result.passed) for result in results),
        "n_profiled": len(measured) or None,
    }


def _is_counted(figures: Mapping[str, Any]) -> bool:
    return str(figures.get("meter")).endswith("instructions")


def from_brief(brief: Mapping[str, Any]) -> dict[str, Any]:
    """As the content of one of our results files. Only the measured programs' texts are known."""
    tasks, count = brief["eval"], brief["config"]["n_samples"]
    if not 0 < count <= MOST_SAMPLES:
        raise ValueError("n_samples is out of range")

    def rows(task: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        texts = [each["solution"] for each in task["profiled"]]
        for number in range(count):
            passed = number < round(task["pass@1"] * count / 100)
            status = dict.fromkeys(["base_status", "plus_status"], "pass" if passed else "fail")
            yield {
                "solution": "".join(texts[number : number + 1]),
                **status,
                "reason": None if passed else NOT_KEPT,
            }

    by_task = {
        name: {t: task[name] for t, task in tasks.items() if task[name] is not None}
        for name in SCORES[:2]
    }
    return {
        "dataset": "evalperf",
        "meter": str(brief["config"].get("meter") or "hardware instructions"),
        "metrics": {name: fmean(values.values()) for name, values in by_task.items() if values},
        "metrics_by_task": by_task,
        "run": {"settings": {"temperature": brief["config"]["temperature"]}},
        "eval": {task_id: [*rows(task)] for task_id, task in tasks.items()},
    }
