"""Real clusters. Run it only as root, in new network, mount and PID namespaces: SCENARIO FOLDER."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from tests.core.ray_cluster import has_sandbox, stored_verdicts, wait_until
from tests.core.test_evaluate import RIGHT, TASKS, only_base
from tests.core.test_long_runs import right
from tests.core.test_served_runs import task_in
from tests.decoders.loopback import serving
from tests.hosts.images import ROOT, run, write_samples
from tests.repositories import make_shop, write_card

SLURM = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthInfo=socket={home}/munge
StateSaveLocation={home}
SlurmdSpoolDir={home}
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=2000
PartitionName=all Nodes=ALL Default=YES
"""
HEAD = "10.77.0.1"  # on a bridge that leads nowhere


def start(*command):
    return subprocess.Popen([*map(str, command)], stdout=sys.stderr)


def shell(line):
    return subprocess.check_output(line, shell=True, text=True).strip()


def slurm(home):
    """The job is killed once half of its answers are stored, and starts again."""
    (home / "slurm.conf").write_text(
        SLURM.format(host=socket.gethostname().split(".")[0], home=home)
    )
    os.environ["SLURM_CONF"] = str(home / "slurm.conf")
    run("mungekey", "--keyfile", home / "key")
    files = [f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed")]
    start("munged", "--foreground", "--force", f"--socket={home}/munge", *files)
    wait_until((home / "munge").exists)
    start("slurmctld", "-D")
    start("slurmd", "-D")
    later, was_killed = {task.task_id for task in TASKS[10:]}, threading.Event()

    def reply(body):
        if task_in(body).task_id in later:
            was_killed.wait()
        return right(body)

    with serving(reply) as server:
        entries = "".join(f'[[entries]]\nmodel = "{m}"\nbase_url = "{server.url}"\n' for m in "ab")
        (home / "board.toml").write_text(f'datasets = ["starter"]\n{entries}')
        small = "--gpus=0 --cpus-per-task=1 --mem=1000 --array=0-1"
        job = shell(f"sbatch --parsable {small} {ROOT}/scripts/leaderboard-slurm board.toml")
        raw = "**/*.raw.jsonl"
        wait_until(lambda: sum(path.read_text().count("\n") for path in home.glob(raw)) == 20)
        shell(f"scontrol requeue {job}")
        wait_until(
            lambda: shell("squeue --noheader --array --format %T").split() == ["PENDING"] * 2
        )
        server.bodies.clear()
        was_killed.set()
        time.sleep(2)  # a job's old credential is revoked up to this second
        shell(f"scontrol update JobId={job} StartTime=now")
        wait_until(lambda: not shell("squeue --noheader"), 400)
    scores = json.loads(next(home.rglob("results.json")).read_text())
    return {
        "restarts": shell(f"scontrol show job {job}").count("Restarts=1"),
        "scores": {name: model["pass@1"]["starter+"] for name, model in scores.items()},
        "asked": len(server.bodies),
    }


def start_node(number, home):
    """It has a network of its own, and sees nothing of `home` but the repository's clone."""
    script = f"""
        until ip link set node{number} up 2>/dev/null; do sleep 0.1; done
        ip link set lo up; ip address add 10.77.0.{number}/24 dev node{number}
        exec 3< {home}/shop; cd /; mount -t tmpfs none {home}
        mkdir {home}/shop; mount --no-canonicalize --bind /proc/self/fd/3 {home}/shop
        exec ray start --block --address {HEAD}:6379 --node-ip-address 10.77.0.{number} \
            --num-cpus 1 --object-store-memory 200000000
    """
    node = start("unshare", "-nmpf", "--kill-child", "--mount-proc", "sh", "-ec", script)
    wait_until(lambda: psutil.Process(node.pid).children())
    shell(f"ip link add to{number} type veth peer name node{number} netns {node.pid}")
    shell(f"ip link set to{number} master cluster up")
    return psutil.Process(node.pid)


def ray(home):
    os.environ |= {"HOME": str(home), "RAY_TMPDIR": str(home), "RAY_USAGE_STATS_ENABLED": "0"}
    os.environ |= {"EVALHARNESS_CACHE": str(home / "cache"), "RAY_AUTH_MODE": "token"}
    os.environ |= {"RAY_AUTH_TOKEN": os.urandom(16).hex()}
    write_samples(home, ROOT.parent / "shared")
    row = make_shop(home / "shop")
    slow = [
        {**row, "solution": row["solution"] + "\nimport time\ntime.sleep(0.3)"} for row in RIGHT
    ]
    patches = [{"task_id": "shop-1", "solution": patch} for patch in (row["patch"], "")]
    for name, rows in (("slow", [*slow, *map(only_base, TASKS)]), ("patches", patches)):
        (home / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    jobs = {"patches": write_card(home, row), "cpp": "multiple-humaneval-cpp", "slow": "starter"}

    def judging(name, where, *options):
        cache = f"EVALHARNESS_CACHE={home}/{where}-{name}"
        command = ["evalharness", "evaluate", "--dataset", jobs[name], "--samples", f"{name}.jsonl"]
        return start("env", cache, *command, "--output-file", f"{where}-{name}.json", *options)

    def verdicts(name, where):
        tasks = json.loads((home / f"{where}-{name}.json").read_text())["eval"]
        return [row.get("failure", {}).get("kind") for rows in tasks.values() for row in rows]

    assert not any(judging(name, "local").wait() for name in jobs)
    head = ["--head", "--node-ip-address", HEAD, "--num-cpus", 0, "--include-dashboard", "false"]
    run("ray", "start", *head, "--object-store-memory", 200_000_000, stdout=sys.stderr)
    nodes = [start_node(number, home) for number in (2, 3)]
    wait_until(lambda: "/2.0 CPU" in shell(f"ray status --address {HEAD}:6379 || true"))
    assert not any(judging(name, "ray", "--ray", f"{HEAD}:6379").wait() for name in [*jobs][:2])
    wait_until(lambda: not any(map(has_sandbox, nodes)))
    last = judging("slow", "ray", "--ray", f"{HEAD}:6379")
    wait_until(lambda: all(map(has_sandbox, nodes)) and stored_verdicts(home / "ray-slow"))
    nodes[1].kill()
    left = stored_verdicts(home / "local-slow") - stored_verdicts(home / "ray-slow")
    assert not last.wait()
    found = {where: {name: verdicts(name, where) for name in jobs} for where in ("local", "ray")}
    return {**found, "left_at_the_kill": left}


if __name__ == "__main__":
    assert os.getpid() == 1
    assert not any(state.isup for state in psutil.net_if_stats().values())
    shell("ip link set lo up; ip link add cluster type bridge; ip link set cluster up")
    shell(f"ip address add {HEAD}/24 dev cluster")
    os.chdir(sys.argv[2])
    print(json.dumps({"slurm": slurm, "ray": ray}[sys.argv[1]](Path(sys.argv[2]))), flush=True)
    os._exit(0)  # which ends every process in the namespace
