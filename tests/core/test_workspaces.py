"""Workspaces, and the agent and the rollouts that work in them."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from evalharness import InputError, Sample, Workspace, judge_samples, load_benchmark, open_workspace
from evalharness.judge.workspace import CommandResult
from evalharness.rewards import code_reward, workspace_factory
from evalharness.sandbox.config import SandboxConfig
from tests.conftest import need_toolchain
from tests.generating import need_transformers, rows
from tests.judging import run
from tests.repositories import make_shop, write_card
from tests.scripted_agent import SUBMIT, scripted_agent

pytestmark = pytest.mark.long

FIX = "sed -i 's|return net$|return net + net // 10|' shop/__init__.py"
KEY = "sk-canary-0123456789"


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspaces")
    row = make_shop(folder / "shop")
    return write_card(folder, row, {**row, "instance_id": "shop-2", "problem_statement": "Other."})


@pytest.fixture(params=["full", "namespaces", "landlock"])
def opening(request, pool, card):
    without = {"namespaces": {"landlock": 0}, "landlock": {"namespaces": False}}
    guards = replace(pool.config.guards, **without.get(request.param, {}))
    if guards.level != request.param:
        pytest.skip(f"this machine cannot have the level {request.param}")
    task = load_benchmark(card).tasks["shop-1"]
    return lambda: Workspace(task, SandboxConfig.for_guards(guards), 256 << 20)


def test_files_last_and_no_workspace_sees_another_or_the_fix(opening):
    with opening() as one, opening() as other:
        assert one.run(
            f"{FIX}; echo canary >note; echo canary >/tmp/note; echo canary >~/note; cat note"
        ).output.endswith("canary\n")
        assert one.run("git commit -qam Fix").returncode == 0
        assert "+    return net + net // 10" in one.patch()
        assert "canary" not in other.run(f"cat note /tmp/note ~/note {one.path}/note").output
        assert other.patch() == ""
        everything = other.run("git cat-file --batch-all-objects --batch; grep -r . ..").output
        assert "def total" in everything
        assert "net // 10" not in everything
        assert "test_tax" not in everything
        assert other.run("git log --all --oneline | wc -l").output == "1\n"
    with pytest.raises(InputError, match="closed"):
        one.run("true")
    assert not Path(one.path, "note").exists()


def test_a_command_that_hits_a_limit_gets_a_message_and_the_workspace_goes_on(opening):
    with opening() as workspace:
        workspace.run("echo kept >note")
        for command, timeout, said in [
            ("sleep 30", 0.2, "waited for over 0.2 s"),
            ("while :; do :; done", 0.2, "took over 0.2 s"),
            ("yes", 20, "printed over 1,048,576 bytes"),
            (
                "python -c 'import time; x = b\"x\" * (400 << 20); time.sleep(9)'",
                20,
                "used over 256 MiB",
            ),
            ("for n in {1..300}; do sleep 9 & done; wait", 20, "over 256 processes"),
            ("echo \0", 20, "NUL byte"),
        ]:
            ran = workspace.run(command, timeout)
            assert (ran.returncode, said in ran.output) == (-1, True), ran.output[-200:]
        assert workspace.run("truncate -s 2G big").returncode
        assert workspace.run(f"cat note; exit 3 # {'x' * 200_000}") == CommandResult("kept\n", 3)


def test_killing_its_owner_leaves_nothing(card, tmp_path):
    script = f"""
import dataclasses, sys, evalharness
from evalharness.judge import workspace
from evalharness.sandbox.host import choose_sandbox
guards = choose_sandbox(False).guards
workspace._guards = lambda: dataclasses.replace(guards, namespaces=not guards.landlock)
with evalharness.open_workspace(evalharness.load_benchmark({str(card)!r}), "shop-1") as w:
    print(flush=True)
    w.run("sleep 30")
"""
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with psutil.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment
    ) as owner:
        owner.stdout.readline()
        assert (started := owner.children(recursive=True))
        owner.kill()
    assert psutil.wait_procs(started, 20)[1] == []
    assert not [*tmp_path.glob("evalharness-*")]


@pytest.mark.parametrize(
    ("card_text", "files", "work"),
    [
        (
            "",
            {
                "start/shop.py": "rate = 0",
                "tests/test_a.py": (
                    "import shop, tax\ndef test_a(): assert shop.rate == tax.RATE == 1"
                ),
                "reference/shop.py": "rate = 1",
                "reference/tax.py": "RATE = 1",
            },
            (
                "echo 'rate = 1' >shop.py; echo 'RATE = 1' >tax.py; echo 'import "
                "tax' >test_own.py; pytest --version; python test_own.py; git add -A; git -c "
                "user.name=a -c user.email=b commit -qm done"
            ),
        ),
        (
            'language = "js"\ntests.command = "node --test --test-reporter=tap tests/a.js"',
            {
                "start/shop.js": "exports.rate = 0",
                "tests/a.js": (
                    "require('node:test')('a', () => require('assert')(require('../shop').rate))"
                ),
            },
            "echo 'exports.rate = 1' >shop.js; node shop.js",
        ),
    ],
    ids=["python", "javascript"],
)
def test_a_folders_workspace_gives_a_patch_that_is_judged(tmp_path, card_text, files, work):
    need_toolchain("javascript" if card_text else "python")
    for path, text in {"task.md": "Set the rate.", **files}.items():
        (tmp_path / "tasks/one" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tasks/one" / path).write_text(text)
    (tmp_path / "card.toml").write_text(f'{card_text}\nsource.path = "tasks"')
    benchmark = load_benchmark(tmp_path / "card.toml")
    with open_workspace(benchmark, "one") as workspace:
        assert workspace.run("ls").output.startswith("shop.")
        assert workspace.run(f"set -e; {work}").returncode == 0
        [result] = judge_samples(benchmark, [Sample("one", workspace.patch())])
        rollout = workspace_factory(str(tmp_path / "card.toml"))()
        rollout.workspace = workspace
        reward = code_reward(str(tmp_path / "card.toml"), same_process=True, parallel=1)
        assert reward([""], task_id=["one"], environments=[rollout]) == [1]
    assert result.reason is None


def test_a_tool_in_a_home_folder_does_not_open_that_folder(card, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    shutil.copy(shutil.which("patch"), tmp_path / "bin")
    for name in (".netrc", "bin/activate"):
        (tmp_path / name).write_text(KEY)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    with open_workspace(load_benchmark(card), "shop-1") as workspace:
        assert workspace.run(f"{tmp_path}/bin/patch --version").returncode == 0
        assert KEY not in workspace.run(f"cat {tmp_path}/.netrc {tmp_path}/bin/activate").output


def test_a_task_without_files_has_no_workspace():
    with pytest.raises(InputError, match="Starter/0 has no files"):
        open_workspace(load_benchmark("starter"), "0")


def commands(prompt):
    edit = FIX if "lacks the tax" in prompt else FIX.replace("// 10", "// 5")
    return ["ls /testbed; env", None, f"cd /testbed && {edit}", SUBMIT]


def evaluate(card, server, folder, *more):
    options = (
        "--agent",
        "mini-swe-agent",
        "--model",
        "m",
        "--base-url",
        server.url,
        "--root",
        folder,
    )
    return run("evaluate", card, *options, *more)


def test_the_agent_resolves_a_task_only_with_the_right_edit_and_resumes(
    card, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with scripted_agent(commands) as server:
        evaluate(card, server, tmp_path, "--limit", 1)
        assert len(server.requests) == 4
        summary = evaluate(
            card, server, tmp_path, "--input-price", 1000, "--output-price", 0
        ).stdout
        assert len(server.requests) == 4 + 1 + 4  # one is a check of the model
        for line in (
            "pass@1:\t0.500",
            "Agent: mini-swe-agent 2.",
            "800 input, 80 output",
            "currency: 0.8000",
        ):
            assert line in summary
        [results] = tmp_path.rglob("*.eval_results.json")
        shown = run("show", results, "shop-2", "--raw").stdout
        assert all(
            part in shown for part in ("--- tool", "runtests.py", "AssertionError: 120 != 110")
        )
        run("export", results, "--format", "sft", "--output", tmp_path / "sft.jsonl")
        assert rows(tmp_path / "sft.jsonl")[0]["tools"] == server.requests[-1]["tools"]
        run("report", results, "--output", tmp_path / "site")
        for table in ("leaderboard.md", "summary.md"):
            assert "mini-swe-agent 2." in (tmp_path / "site" / table).read_text()
        assert not [
            f for f in tmp_path.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()
        ]

        server.commands_for = lambda prompt: [f"echo new weights; {FIX}", SUBMIT]
        changed = evaluate(card, server, tmp_path)
        assert "its model has changed" in changed.stderr
        assert "pass@1:\t1.000" in changed.stdout


def test_a_full_context_ends_only_its_own_task(card, tmp_path):
    with scripted_agent(lambda prompt: ["ls", 400]) as server:
        server.complaint = "Input tokens exceed the configured limit of 272000 tokens."
        assert "pass@1:\t0.000" in evaluate(card, server, tmp_path).stdout


def test_an_agent_keeps_to_a_cap(card, tmp_path):
    """A reply costs 0.01, and might have cost 0.05."""
    cap = ["--input-price", 0, "--output-price", 1000, "--max-new-tokens", 50, "--max-cost", 0.075]
    with scripted_agent(commands) as server:
        assert evaluate(card, server, tmp_path, *cap).exit_code == 3
        assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("script", "message"),
    [(["ls", 401], "refused Bearer [secret]"), ([None] * 3, "never called its tool")],
)
def test_a_servers_fault_gives_no_score(card, tmp_path, monkeypatch, script, message):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with scripted_agent(lambda prompt: script) as server:
        result = evaluate(card, server, tmp_path, "--n-samples", 4)
    assert (result.exit_code, result.stdout, message in result.stderr) == (1, "", True)
    assert not any(file.read_text() for file in tmp_path.rglob("*.jsonl"))


@pytest.mark.slow
def test_the_agents_own_command_can_name_our_environment(card, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/test.jsonl").write_text(card.with_name("rows.jsonl").read_text())
    with scripted_agent(commands) as server:
        settings = [
            "swebench.yaml",
            f"environment.dataset={card}",
            "run.env_startup_command=open_workspace {{instance_id}}",
            f"model.model_kwargs.api_base={server.url}",
            "model.cost_tracking=ignore_errors",
        ]
        command = [
            Path(sys.executable).with_name("mini-extra"),
            "swebench",
            "--subset",
            tmp_path / "data",
            "--split",
            "test",
            "--model",
            "openai/m",
            "--output",
            tmp_path,
        ]
        command += ["--environment-class", "evalharness.WorkspaceEnvironment"]
        command += [word for setting in settings for word in ("-c", setting)]
        more = {
            "OPENAI_API_KEY": KEY,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "HF_HOME": str(tmp_path),
        }
        subprocess.run(command, env={**os.environ, **more}, check=True)
    assert [r.passed for r in judge_samples(load_benchmark(card), tmp_path / "preds.json")] == [
        True,
        False,
    ]


def test_the_reward_judges_what_a_rollout_left_and_not_what_it_said(card):
    factory, reward = workspace_factory(str(card)), code_reward(str(card), same_process=True)
    rollouts = [factory(), factory()]
    for rollout in rollouts:
        rollout.reset(task_id="shop-1", prompt=[])
        rollout.bash(FIX)
    rollouts[1].reset(task_id="shop-1")
    assert rollouts[1].bash("echo no; false") == "no\n\n[exit status 1]"
    claim = load_benchmark(card).tasks["shop-1"].reference
    assert reward(["Done.", claim], task_id=["shop-1"] * 2, environments=rollouts) == [1, 0]


@pytest.mark.slow
def test_trl_takes_a_step_with_workspaces(card, tmp_path):
    need_transformers()
    script = Path(__file__).parents[2] / "scripts/train-grpo"
    options = ["--workspaces", "--dataset", card, "--steps", "1", "--max-new-tokens", "16"]
    said = subprocess.check_output([sys.executable, script, *options], cwd=tmp_path, text=True)
    assert "code_reward/no_code" in said
    assert (tmp_path / "grpo-output/model.safetensors").exists()
