"""A small Debian with evalharness installed from its wheel, for containers and virtual machines."""

import gzip
import json
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
IMAGES = user_cache_path("evalharness-tests")
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
PACKAGES = "python3 g++ libseccomp2 busybox-static bash coreutils findutils base-files libc-bin"
LIBRARIES = "usr/local/lib/python3.11/dist-packages"
VARIABLES = ["PATH=/usr/bin:/bin:/sbin", "HOME=/tmp", "EVALHARNESS_DATA=/work/data"]
COMMAND = ["/usr/bin/python3", "/work/tests/hosts/on_host.py", "/work/data"]


def run(*command, **options):
    return subprocess.run([*map(str, command)], check=True, **options)


def write_samples(folder, shared):
    """164 real samples in Python and three in C++, with their benchmarks."""
    (folder / "multipl-e").mkdir(parents=True, exist_ok=True)
    for name in ("HumanEvalPlus.jsonl.gz", "multipl-e/humaneval-cpp.jsonl.gz"):
        shutil.copy(shared / "benchmarks" / name, folder / name)
    shutil.copy(
        shared / "samples/humaneval--mistral-7b-instruct-v0.2.jsonl", folder / "python.jsonl"
    )
    with gzip.open(shared / "samples/multipl-e/gpt-unnamed.humaneval-cpp.jsonl.gz") as file:
        rows = [*map(json.loads, islice(file, 3))]
    lines = (json.dumps({"task_id": row["name"], "solution": row["gpt_solution"]}) for row in rows)
    (folder / "cpp.jsonl").write_text("\n".join(lines))


def image(architecture, shared):
    """Debian's packages are only unpacked, so nothing of another architecture has to run."""
    IMAGES.mkdir(parents=True, exist_ok=True)
    folder, libraries = IMAGES / architecture, IMAGES / architecture / LIBRARIES
    install = [
        find_uv_bin(),
        "pip",
        "install",
        "-q",
        "--target",
        libraries,
        "--python",
        sys.executable,
    ]
    install += ["--python-version", "3.11", "--link-mode", "copy"]
    install += ["--python-platform", f"{MACHINES[architecture]}-manylinux_2_36"]
    with FileLock(IMAGES / "lock"):
        if not libraries.exists():
            shutil.rmtree(folder, ignore_errors=True)
            packages = ",".join([*PACKAGES.split(), f"linux-image-{architecture}"])
            options = [f"--architectures={architecture}", f"--include={packages}"]
            run("mmdebstrap", "--quiet", "--variant=extract", *options, "bookworm", folder)
            shutil.rmtree(folder / "lib/modules")
            for name in ("proc", "sys", "dev", "tmp", "var/cache"):
                (folder / name).mkdir(parents=True, exist_ok=True)
            (folder / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")
            (folder / "etc/group").write_text("root:x:0:\n")
            run("ldconfig", "-r", folder)  # by which Python finds libseccomp
            run(*install, ROOT)
            # Python would otherwise compile its library at each start, as it cannot write there.
            if sys.version_info[:2] == (3, 11):
                compiled = [folder / "usr/lib/python3.11", libraries]
                run(sys.executable, "-m", "compileall", "-qq", "-x", "/tests/|/scipy/", *compiled)
        run(*install, "--no-deps", "--reinstall", ROOT)
        for part in ("sandbox", "hosts"):
            shutil.copytree(ROOT / "tests" / part, folder / "work/tests" / part, dirs_exist_ok=True)
        write_samples(folder / "work/data", shared)
    return folder
