"""Sending a run's settings, scores and samples to a tracker, through its own client."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from itertools import islice
from typing import Any

from evalharness.api.judging import Score
from evalharness.results.files import results_stem
from evalharness.results.results import Results

logger = logging.getLogger(__name__)

MOST_SAMPLES = 10_000  # which is as many as W&B shows of a table
Table = Sequence[Mapping[str, Any]]


def log_to(tracker: str, results: Results) -> None:
    """The results are on disk already, so a tracker's failure is only told."""
    head = results.head
    score = Score(head.pass_at_k, head.intervals, head.failures, head.partial, head.metrics)
    every = (result for task in results.tasks.values() for result in task)
    table = [result.to_dict() for result in islice(every, MOST_SAMPLES)]
    name = f"{head.generation.get('model') or results_stem(results.path)} on {head.dataset}"
    try:
        TRACKERS[tracker](name, results.settings, score.to_dict(), table)
    except Exception as error:  # whose text may quote a key, or an address with a password
        logger.warning(
            "%s did not take the run (%s). The results are saved, and the same command sends "
            "them again.",
            tracker,
            type(error).__name__,
        )


def _to_wandb(name: str, settings: dict[str, Any], scores: dict[str, float], table: Table) -> None:
    wandb = import_module("wandb")
    # It would also send the command line, which may hold a password, and the user's own code.
    private = wandb.Settings(
        console="off",
        disable_git=True,
        save_code=False,
        silent=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_save_requirements=False,
    )
    project = os.environ.get("WANDB_PROJECT") or "evalharness"
    with wandb.init(project=project, name=name, config=settings, settings=private) as run:
        samples = wandb.Table(columns=[*table[0]], data=[[*row.values()] for row in table])
        run.log({**scores, "samples": samples})


def _to_mlflow(name: str, settings: dict[str, Any], scores: dict[str, float], table: Table) -> None:
    mlflow = import_module("mlflow")
    if not {"MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"} & os.environ.keys():
        mlflow.set_experiment("evalharness")
    with mlflow.start_run(run_name=name):
        mlflow.log_params(settings)
        mlflow.log_metrics(scores)
        mlflow.log_table({key: [row[key] for row in table] for key in table[0]}, "samples.json")


TRACKERS: Mapping[str, Callable[..., None]] = {"wandb": _to_wandb, "mlflow": _to_mlflow}
