"""The sandbox and a real evaluation on other hosts. Each starts here, with no network."""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from evalharness.sandbox.config import Guards
from tests.hosts.images import COMMAND, ROOT, VARIABLES, image, run, write_samples
from tests.hosts.on_host import verdicts
from tests.repositories import make_shop, write_card
from tests.sandbox.test_conformance import PROBLEMS, check_caps

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.getuid() != 0, reason="needs root")]
KINDS = ["python", "command"]
DOCKERS_CAPABILITIES = """
    AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP
    SETGID SETPCAP SETUID SYS_CHROOT
"""
# The kernel refuses pivot_root on its first file system, so this moves to a mount of it.
INIT = """#!/bin/busybox sh
b=/bin/busybox
$b mkdir /new; $b mount --bind / /new; cd /new; $b mount --move . /
exec $b chroot . $b sh -c "$b mount -t proc p /proc; $b mount -t devtmpfs d /dev
$b mount -t sysfs s /sys; $b ip link set lo up; ldconfig; $b env -i {}; $b poweroff -f"
"""


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(
            f"needs {', '.join(missing)}; scripts/test-hosts installs what these tests need"
        )


@pytest.fixture(scope="module")
def here(shared, tmp_path_factory):
    write_samples(folder := tmp_path_factory.mktemp("here"), shared)
    return {
        "python": verdicts("humaneval", folder / "python.jsonl"),
        "cpp": verdicts("multiple-humaneval-cpp", folder / "cpp.jsonl"),
    }


def check(command, here, is_emulated=False, problems=PROBLEMS):
    """Gives the host's level."""
    done = subprocess.run(
        [*map(str, command)], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3000
    )
    assert "FOUND " in done.stdout, done.stdout[-3000:] + done.stderr[-3000:]
    found = json.JSONDecoder().raw_decode(done.stdout.partition("FOUND ")[2])[0]
    guards = Guards(**found["guards"])
    print(found)
    for seen in found["probes"].values():
        assert [action for action, reached in seen["probes"].items() if reached] == []
        assert len(seen["probes"]) > 15
    assert found["rewards"] == [1, 0, 0]
    assert (len(here["python"]), len(here["cpp"])) == (164, 3)
    for language, expected in here.items():
        other = {t: kind for t, kind in found[language].items() if kind != expected[t]}
        print(language, "differs in", other)
        assert found[language].keys() == expected.keys()
        assert {*other.values()} <= ({"time limit"} if is_emulated else set())
    for kind, seen in found["caps"].items():
        check_caps(seen, guards, kind, problems)
    return guards.level


def test_gvisor_with_dockers_capabilities(shared, here, tmp_path):
    need("mmdebstrap", "runsc")
    run("runsc", "spec", cwd=tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    capabilities = [f"CAP_{name}" for name in DOCKERS_CAPABILITIES.split()]
    config["root"] = {"path": str(image("amd64", shared)), "readonly": False}
    config["process"] |= {
        "args": [*COMMAND, *KINDS],
        "env": VARIABLES,
        "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    runsc = [
        "runsc",
        "--network=none",
        "--ignore-cgroups",
        "--overlay",
        "--root",
        tmp_path / "state",
    ]
    # Its /proc does not say which pages are shared, so they count for each process.
    problems = {**PROBLEMS, "shared": PROBLEMS["hog"]}
    command = [*runsc, "run", "--bundle", tmp_path, "evalharness"]
    assert check(command, here, problems=problems) == "chroot"


def test_apptainer_as_an_ordinary_user(shared, here):
    need("mmdebstrap", "apptainer")
    folder, program = image("amd64", shared), os.path.realpath(shutil.which("apptainer"))
    opened = ["--open", folder, "--open", os.path.dirname(os.path.dirname(program))]
    apptainer = [program, "exec", "--containall", "--pwd", "/", "--workdir", "/tmp", folder]
    command = [*apptainer, "/usr/bin/env", "-i", *VARIABLES, *COMMAND, *KINDS]
    assert (
        check([sys.executable, ROOT / "scripts/unprivileged.py", *opened, *command], here) != "none"
    )


@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_debians_own_kernel(architecture, shared, here, tmp_path):
    qemu = {  # without KVM, which inside another virtual machine is slower still
        "amd64": ["qemu-system-x86_64", "-cpu", "Nehalem"],
        "arm64": ["qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a72"],
    }[architecture]
    need("mmdebstrap", "cpio", qemu[0])
    folder, console = image(architecture, shared), "ttyS0" if architecture == "amd64" else "ttyAMA0"
    # Emulated, a command takes longer to start than the limits that would be tried on it.
    (folder / "init").write_text(INIT.format(" ".join([*VARIABLES, *COMMAND, "python"])))
    (folder / "init").chmod(0o755)
    with (tmp_path / "initrd").open("wb") as file:
        run("sh", "-c", "find . | cpio --quiet -o -H newc", cwd=folder, stdout=file)
    qemu += ["-m", 8192, "-nic", "none", "-nographic", "-no-reboot", "-initrd", tmp_path / "initrd"]
    qemu += ["-kernel", next(folder.glob("boot/vmlinuz*"))]
    qemu += ["-append", f"console={console} loglevel=1 panic=-1"]
    assert check(qemu, here, is_emulated=True) == "full"


def cluster(scenario):
    script = [sys.executable, "-m", "tests.hosts.clusters", scenario]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as folder:  # a short path, since it holds sockets
        command = ["unshare", "-nmpf", "--kill-child", "--mount-proc", *script, folder]
        environment = {**os.environ, "PATH": path}
        return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment, timeout=900))


def test_a_slurm_job_that_is_killed_and_requeued_goes_on():
    need("slurmctld", "munged", "ip")
    found = cluster("slurm")
    assert (found["restarts"], found["scores"]) == (2, {"a": 100, "b": 100})
    assert found["asked"] == 2 * (10 + 4)  # the missing answers, and a check of the model


def test_ray_nodes_that_share_no_folder_give_the_local_verdicts_though_one_is_lost(
    shared, tmp_path, monkeypatch
):
    need("ip")
    # The cluster has no network, so this cache stands in for a package index.
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "index"))
    card = write_card(tmp_path, make_shop(tmp_path / "shop"))
    run(sys.executable, "-m", "evalharness", "prepare", card)
    monkeypatch.setenv("UV_OFFLINE", "1")
    found = cluster("ray")
    assert found["ray"] == found["local"]
    assert found["ray"]["patches"][0] is None is not found["ray"]["patches"][1]
    assert found["left_at_the_kill"] > 0
