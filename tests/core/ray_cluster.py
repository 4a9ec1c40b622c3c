"""Starts two Ray nodes, and prints what evalharness made of them: DATASET SAMPLES [DATA_FOLDER].

Run it only through scripts/unprivileged.py, since Ray looks for cloud services as it starts.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

ADDRESS = "127.0.0.1:6379"
RAY = Path(sys.executable).with_name("ray")
EVALHARNESS = [sys.executable, "-m", "evalharness"]


def start_nodes(stack):
    """Gives their raylets. `ray start` refuses a second node while Ray is held to loopback."""
    from ray.cluster_utils import Cluster  # late, since it reads the environment

    cluster = Cluster()
    stack.callback(cluster.shutdown)
    size = {"num_cpus": 1, "object_store_memory": 200_000_000}
    head = cluster.add_node(gcs_server_port=6379, include_dashboard=False, **size)
    nodes = [head, cluster.add_node(**size)]
    return [psutil.Process(node.all_processes["raylet"][0].process.pid) for node in nodes]


def kill_node(node):
    with suppress(psutil.NoSuchProcess):
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def has_sandbox(node):
    for process in node.children(recursive=True):
        with suppress(psutil.Error):  # programs come and go, and one that went must hide no other
            if "confined" in " ".join(process.cmdline()):
                return True
    return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)


def stored_verdicts(cache):
    return sum(path.read_bytes().count(b"\n") for path in cache.rglob("*.verdicts"))


def start_judging(home, name, *options):
    """With a cache of its own, so that all the work is done again."""
    arguments = ["evaluate", *sys.argv[1:3], "--output-file", home / f"{name}.json", *options]
    environment = {**os.environ, "EVALHARNESS_CACHE": str(home / name)}
    return subprocess.Popen([*EVALHARNESS, *arguments], env=environment, stdout=sys.stderr)


def verdicts(process, path):
    """Without the costs, which differ from run to run."""
    assert process.wait() == 0
    return {
        task: [{k: v for k, v in row.items() if not re.search("seconds|memory", k)} for row in rows]
        for task, rows in json.loads(path.read_text())["eval"].items()
    }


def run_leaderboard(home):
    samples = f"samples = {{{sys.argv[1]} = {json.dumps(sys.argv[2])}}}\nlimit = 3"
    (home / "b.toml").write_text("".join(f'[[entries]]\nname = "{n}"\n{samples}\n' for n in "abc"))
    command = [*EVALHARNESS, "leaderboard", home / "b.toml", "--ray", ADDRESS]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return len(list(home.rglob("runs/*/*.eval_results.json")))


def refuse_other_software(home):
    """One machine has one environment, so the driver is made to claim another."""
    code = (
        "import sys; from evalharness.judge import cluster; from evalharness.cli.main import main;"
        "cluster.software_digest = lambda config: 'other'; main(sys.argv[1:])"
    )
    arguments = ["evaluate", *sys.argv[1:3], "--ray", ADDRESS, "--output-file", home / "no.json"]
    command = [sys.executable, "-c", code, *arguments, "--no-cache"]
    return subprocess.run(command, capture_output=True, text=True).stderr


def kill_midway(home, name, head, second, local):
    """Kills the second node once both are judging. Gives nothing if the work ran out first."""
    wait_until(lambda: not (has_sandbox(head) or has_sandbox(second)))  # those of earlier runs
    judging = start_judging(home, name, "--ray", ADDRESS)
    wait_until(
        lambda: (
            judging.poll() is not None
            or (has_sandbox(head) and has_sandbox(second) and stored_verdicts(home / name))
        )
    )
    judging.send_signal(signal.SIGSTOP)  # so that what is left now is still left at the kill
    try:
        left = stored_verdicts(home / "local") - stored_verdicts(home / name)
        if in_time := judging.poll() is None and left > 0:
            kill_node(second)
    finally:
        judging.send_signal(signal.SIGCONT)
    same = verdicts(judging, home / f"{name}.json") == local
    assert same or in_time
    return {"left_at_the_kill": left, "same_after_the_kill": same} if in_time else {}


def main(stack):
    assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    os.environ.update(HOME=str(home), RAY_TMPDIR=str(home), EVALHARNESS_DATA="".join(sys.argv[3:]))
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    os.environ.update(RAY_AUTH_MODE="token")
    started = time.monotonic()
    local = verdicts(start_judging(home, "local"), home / "local.json")
    found = {"tasks": len(local), "local_seconds": time.monotonic() - started}
    subprocess.run([RAY, "get-auth-token", "--generate"], check=True, stdout=subprocess.DEVNULL)
    head, second = start_nodes(stack)

    started = time.monotonic()
    whole = verdicts(start_judging(home, "whole", "--ray", ADDRESS), home / "whole.json")
    found |= {"same": whole == local, "ray_seconds": time.monotonic() - started}
    found |= {"leaderboard_runs": run_leaderboard(home), "refusal": refuse_other_software(home)}

    for attempt in range(3):  # one node may do all the work while the other is still starting
        if killed := kill_midway(home, f"killed-{attempt}", head, second, local):
            break
    found |= {"both_judged": bool(killed), **killed}
    print(json.dumps(found))


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
