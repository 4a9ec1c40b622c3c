"""mini-swe-agent's side: our workspace as its environment, and its own agent and model."""

import os
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from evalharness.benchmarks.loading import load_benchmark
from evalharness.generation.request import Tool
from evalharness.generation.run_record import Prices
from evalharness.judge.workspace import SECONDS, Workspace, open_workspace
from evalharness.support.errors import InputError

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
TESTBED = "/testbed"  # where its prompts say that the repository is
OPEN = "open_workspace "

_load = cache(load_benchmark)


class WorkspaceEnvironment:
    """For mini-swe-agent's `environment_class`. It ignores the keys that are Docker's.

    Its command for SWE-bench does not tell an environment its task. So without `task_id`, the first
    command must be `open_workspace TASK`, which `run.env_startup_command` can give.
    """

    def __init__(
        self,
        dataset: str = "",
        task_id: str = "",
        timeout: float = SECONDS,
        workspace: Workspace | None = None,
        **_: object,
    ) -> None:
        self.config = {"dataset": dataset, "task_id": task_id, "timeout": timeout, "cwd": TESTBED}
        self._dataset, self._timeout = dataset, timeout
        self.workspace = open_workspace(_load(dataset), task_id) if task_id else workspace
        self.commands = 0

    def execute(
        self, action: Mapping[str, Any], cwd: str = "", timeout: float | None = None
    ) -> dict[str, Any]:
        from minisweagent.exceptions import Submitted

        command = str(action.get("command", ""))
        if self.workspace is None:
            if not (self._dataset and command.startswith(OPEN)):
                raise InputError(
                    "WorkspaceEnvironment needs a dataset, and a task_id or the "
                    "command open_workspace TASK."
                )
            self.workspace = open_workspace(
                _load(self._dataset), command.removeprefix(OPEN).strip()
            )
            command = "true"
        self.commands += 1
        path = self.workspace.path
        ran = self.workspace.run(command.replace(TESTBED, path), timeout or self._timeout)
        output = ran.output.replace(path, TESTBED)
        first, _, rest = output.lstrip().partition("\n")
        if first.strip() == SUBMIT and not ran.returncode:
            outcome = {"exit_status": "Submitted", "submission": rest}
            raise Submitted({"role": "exit", "content": rest, "extra": outcome})
        return {"output": output, "returncode": ran.returncode, "exception_info": ""}

    def get_template_vars(self, **more: Any) -> dict[str, Any]:
        """Not our own variables, as its local environment gives, since they hold keys."""
        system = dict(
            zip(("system", "node", "release", "version", "machine"), os.uname(), strict=True)
        )
        return {**self.config, **system, **more}

    def serialize(self) -> dict[str, Any]:
        kind = f"evalharness.{type(self).__name__}"
        return {"info": {"config": {"environment": self.config, "environment_type": kind}}}

    def cleanup(self) -> None:
        if self.workspace:
            self.workspace.close()


def agent_name() -> str:
    return f"mini-swe-agent {version('mini-swe-agent')}"


@cache
def swe_bench_config() -> Mapping[str, Any]:
    """Its prompts and limits. Call this before its other modules are imported."""
    os.environ.setdefault("MSWEA_SILENT_STARTUP", "1")
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or importing it downloads one
    from minisweagent.config import builtin_config_dir, get_config_from_spec

    config: Mapping[str, Any] = get_config_from_spec(
        builtin_config_dir / "benchmarks/swebench.yaml"
    )
    return config


def make_model(name: str, arguments: Mapping[str, Any], prices: Prices) -> Any:
    """`name` and `arguments` are as LiteLLM takes them."""
    config = dict(swe_bench_config()["model"])
    import litellm
    from minisweagent.models import get_model

    litellm.suppress_debug_info = True
    if prices.are_given:  # for its limit on a task's cost
        costs = {
            "input_cost_per_token": prices.cost(1, 0, 0),
            "cache_read_input_token_cost": prices.cost(1, 1, 0),
            "output_cost_per_token": prices.cost(0, 0, 1),
        }
        litellm.register_model(
            {name: {**costs, "litellm_provider": name.partition("/")[0], "mode": "chat"}}
        )
    config |= {
        "model_kwargs": {**config["model_kwargs"], **arguments},
        "cost_tracking": "ignore_errors",
    }
    model = get_model(name, config)
    # It would try a refused request again for five minutes.
    model.abort_exceptions = [*model.abort_exceptions, litellm.exceptions.BadRequestError]
    return model


def make_agent(model: Any, workspace: Workspace | None) -> Any:
    from minisweagent.agents.default import DefaultAgent

    config = swe_bench_config()
    environment = WorkspaceEnvironment(
        timeout=config["environment"]["timeout"], workspace=workspace
    )
    return DefaultAgent(model, environment, **config["agent"])


def bash_tool() -> Tool:
    """The definition that its model is sent."""
    swe_bench_config()
    from minisweagent.models.utils.actions_toolcall import BASH_TOOL

    return dict(BASH_TOOL)
