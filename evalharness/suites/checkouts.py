"""A task's checkout: installing it once, and running commands on it in the sandbox.

Its folder has the tree and a thin virtual environment, which holds what the project's install
command added. All else comes from the environment that its version shares.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import tomli
from tqdm.contrib.concurrent import thread_map

from evalharness.answers.files import file_bytes
from evalharness.core.config import Checkout, Limits, Recipe
from evalharness.languages.python.environments import pip_install, shared_environment, site_packages
from evalharness.sandbox.policy import Command, Exit, Policy
from evalharness.sandbox.sandbox import Sandbox
from evalharness.sandbox.visibility import editable_modules
from evalharness.suites.swe_bench_pins import official_recipe
from evalharness.support.children import run_tool
from evalharness.support.digests import digest
from evalharness.support.errors import InputError
from evalharness.support.files import READY, built_once, cache_folder
from evalharness.support.git import git

# Not all of /usr, where images keep a project and its secrets.
SYSTEM = (
    "/bin /usr/bin /usr/lib /usr/libexec /usr/include /usr/share /usr/local/bin /etc/alternatives"
)
# Not all of a user's prefix either, which may be a home folder, or hold keys in its settings.
IN_PREFIX = "bin/python* bin/pytest pyvenv.cfg lib lib64 libexec include share/zoneinfo"
PROCESSES = 256
SCRATCH_BYTES = 1 << 30
# An install that copies the project would leave a patch without effect.
IN_PLACE = {r"(pip install) (\.(?:\[|\s|$))": r"\1 -e \2", r"setup\.py install": "setup.py develop"}


@dataclass(frozen=True)
class Shell:
    """Runs commands on a folder of files, each in the sandbox and from that folder."""

    folder: str
    tools: list[str]
    """The folders that its programs are in, the first of which come first on its PATH."""

    def policy(self, limits: Limits) -> Policy:
        found = [*filter(None, map(shutil.which, ("bash", "git", "patch")))]
        prefixes = [*map(Path, self.tools), *(Path(path).resolve().parents[1] for path in found)]
        cache = cache_folder().resolve()
        parts = (
            str(path)
            for prefix in prefixes
            for path in ([prefix] if cache in prefix.resolve().parents else _programs_in(prefix))
        )
        return Policy(
            runnable=(*SYSTEM.split(), *parts, *found),
            memory_bytes=limits.memory_bytes,
            processes=PROCESSES,
            scratch_bytes=SCRATCH_BYTES,
            folder=self.folder,
            loopback=True,
        )

    def run(
        self, sandbox: Sandbox, policy: Policy, script: str, seconds: float, stdin: bytes = b""
    ) -> Exit:
        return sandbox.run(self.command(script, stdin), replace(policy, cpu_seconds=seconds))

    def command(self, script: str, stdin: bytes = b"") -> Command:
        """What it prints to standard error goes to its standard output."""
        own = (os.path.dirname(shutil.which(tool) or "/bin/") for tool in ("git", "patch"))
        path = [
            *(f"{prefix}/bin" for prefix in self.tools),
            *own,
            "/usr/local/bin",
            "/usr/bin",
            "/bin",
        ]
        environment = {
            "PATH": os.pathsep.join(dict.fromkeys(path)),
            "LANG": "C.UTF-8",
            "USER": "user",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_AUTHOR_NAME": "user",  # since agents commit
            "GIT_COMMITTER_NAME": "user",
            "EMAIL": "user@localhost",
        }
        bash = shutil.which("bash") or "/bin/bash"
        argv = [bash, "-c", f'exec 2>&1; cd "$EVALHARNESS_FOLDER" || exit\n{script}']
        return Command(argv, {}, stdin, environment)


@dataclass(frozen=True)
class Installed(Shell):
    build: str
    """What compiles it again, if it has compiled parts."""
    modules: list[str]
    """The top-level ones that its tests can import."""

    @property
    def stamp(self) -> str:
        """A file that is newer than all of the tree's."""
        return str(Path(self.folder).with_name(READY))


def checkout_folder(checkout: Checkout) -> Path:
    return cache_folder().resolve() / "checkouts" / checkout.key


def installed(checkout: Checkout) -> Installed:
    """Raises InputError. Only the first call, in any run, needs the clone or the network."""
    folder = checkout_folder(checkout)
    text = built_once(folder, lambda: json.dumps(asdict(_install(checkout, folder))))
    return Installed(**json.loads(text))


def folder_of(files: Mapping[str, str]) -> str:
    """A task's starting files, as a repository of one commit."""
    tree = cache_folder().resolve() / "checkouts" / digest(files) / "tree"

    def build() -> str:
        tree.mkdir(parents=True)
        for path, text in files.items():
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).write_bytes(file_bytes(text))
        git(tree, "init", "--quiet", "--template=", "--initial-branch=main")
        git(tree, "add", "--all", "--force")
        git(tree, "commit", "--quiet", "--allow-empty", "--message=Start")
        return str(tree)

    return built_once(tree.parent, build)


def install_all(
    checkouts: Mapping[str, Checkout], threads: int
) -> tuple[list[Installed], dict[str, str]]:
    """By task. Gives those that are ready, and why each of the others is not."""

    def attempt(checkout: Checkout) -> Installed | str:
        try:
            return installed(checkout)
        except InputError as error:
            return str(error)

    done = thread_map(
        attempt,
        checkouts.values(),
        max_workers=threads,
        desc="Preparing",
        unit="task",
        disable=None,
    )
    failures = {
        task: why for task, why in zip(checkouts, done, strict=True) if isinstance(why, str)
    }
    return [each for each in done if isinstance(each, Installed)], failures


def disk_bytes(built: Iterable[Installed]) -> int:
    """Of what they have in the cache. A file with several names counts once."""
    cache, blocks = cache_folder().resolve(), {}
    folders = {Path(folder).resolve() for each in built for folder in each.tools}
    for path in (
        path for folder in folders if cache in folder.parents for path in folder.rglob("*")
    ):
        status = path.lstat()
        blocks[status.st_ino] = status.st_blocks
    return 512 * sum(blocks.values())


def _programs_in(prefix: Path) -> list[Path]:
    return [path for pattern in IN_PREFIX.split() for path in prefix.glob(pattern)]


def _install(checkout: Checkout, folder: Path) -> Installed:
    clone = checkout.repository.clone_with(checkout.commit)
    recipe = checkout.recipe or official_recipe(checkout)
    shared = shared_environment(
        recipe, f"{checkout.repository.name or 'the repository'} {checkout.version}".strip()
    )
    tree, venv = folder / "tree", folder / "venv"
    _check_out(clone, checkout, tree)
    # SWE-bench's projects are old, and today's build tools refuse some of them.
    _thin_environment(venv, shared, isolates_builds=bool(checkout.recipe))
    script = recipe.install
    for copying, in_place in IN_PLACE.items():
        script = re.sub(copying, in_place, script)
    path = os.pathsep.join([f"{venv}/bin", f"{shared}/bin", os.environ["PATH"]])
    settings = {"PATH": path, "VIRTUAL_ENV": str(venv)}
    run_tool("its install command", "bash", "-ec", script, folder=tree, settings=settings)
    own = _put_on_path(venv, tree)
    python = venv / "bin/python"
    for module in own:  # so that it is compiled once, and not in each run
        with suppress(InputError):
            run_tool(
                "importing it",
                python,
                "-c",
                f"import {module}",
                settings={"PYTHONDONTWRITEBYTECODE": ""},
            )
    _end_history(tree, checkout.commit)
    listing = (
        "import pkgutil as p, sys; print(sys.base_prefix); print(*{m[1] for m in p.iter_modules()})"
    )
    prefix, modules = run_tool("listing its modules", python, "-c", listing).splitlines()[-2:]
    tools = [str(venv), str(shared), prefix, str(folder)]
    return Installed(
        str(tree), tools, _build_command(recipe, tree, python), [*own, *modules.split()]
    )


def _check_out(clone: Path, checkout: Checkout, tree: Path) -> None:
    """With the clone's history for now, from which a project may work out its version."""
    tree.mkdir(parents=True)
    git(tree, "init", "--quiet", "--template=", "--initial-branch=main")
    common = (clone / git(clone, "rev-parse", "--git-common-dir").strip()).resolve()
    (tree / ".git/objects/info/alternates").write_text(f"{common}/objects\n")
    tags = git(clone, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (tree / ".git/packed-refs").write_bytes(tags.encode(errors="surrogateescape"))
    if (common / "shallow").exists():
        shutil.copyfile(common / "shallow", tree / ".git/shallow")
    git(tree, "reset", "--quiet", "--hard", checkout.commit)
    if checkout.version and not tags:
        git(tree, "tag", "--annotate", "--message=.", checkout.version)


def _end_history(tree: Path, commit: str) -> None:
    """Leaves only that commit, since a later one holds the fix. What installing changed follows."""
    (tree / ".git/packed-refs").unlink()
    (tree / ".git/shallow").write_text(git(tree, "rev-parse", f"{commit}^{{commit}}"))
    for name in ("refs/tags", "logs"):
        shutil.rmtree(tree / ".git" / name, ignore_errors=True)
    # The sandbox shows the files under other inode numbers.
    for setting in (
        "core.checkStat minimal",
        "core.trustctime false",
        "core.logAllRefUpdates false",
    ):
        git(tree, "config", *setting.split())
    if git(tree, "status", "--porcelain", "--untracked-files=no"):
        git(tree, "commit", "--quiet", "--all", "--message=Install")
    made = git(tree, "ls-files", "--others", "--exclude-standard", "--directory").splitlines()
    (tree / ".git/info").mkdir(exist_ok=True)
    patterns = ["__pycache__", ".pytest_cache", *(f"/{path}" for path in made)]
    (tree / ".git/info/exclude").write_text("\n".join(patterns), errors="surrogateescape")
    git(tree, "repack", "-a", "-d", "-q", "--window=0")
    (tree / ".git/objects/info/alternates").unlink()


def _thin_environment(venv: Path, shared: Path, isolates_builds: bool) -> None:
    run_tool("making its environment", shared / "bin/python", "-m", "venv", "--without-pip", venv)
    site = str(site_packages(shared))
    # From a project's build, pip hides only the folders that have a line of their own.
    lines = [site if isolates_builds else "", f"import site; site.addsitedir({site!r})"]
    (site_packages(venv) / "~shared.pth").write_text("\n".join(lines))  # its name puts it last
    for script in (shared / "bin").iterdir():
        if script.is_file() and not script.is_symlink() and script.stat().st_size < 1 << 16:
            text = script.read_bytes()
            if text.startswith(b"#!") and not (own := venv / "bin" / script.name).exists():
                own.write_bytes(
                    text.replace(bytes(shared / "bin/python"), bytes(venv / "bin/python"))
                )
                own.chmod(0o755)


def _put_on_path(venv: Path, tree: Path) -> list[str]:
    """Wherever the sandbox shows the tree. Gives the names of the project's own packages."""
    site = site_packages(venv)
    modules = {
        n: Path(p) for n, p in editable_modules([str(site)]).items() if tree in Path(p).parents
    }
    roots = sorted(
        {f"/{path.parent.relative_to(tree)}".removesuffix("/.") for path in modules.values()}
    )
    place = f"os.environ.get('EVALHARNESS_FOLDER', {str(tree)!r})"
    line = f"import os, sys; sys.path.extend(map({place}.__add__, {roots or ['']!r}))\n"
    (site / "0-project.pth").write_text(line)
    for namespaces in site.glob("*-nspkg.pth"):  # which would load them from the original tree
        namespaces.unlink()
    return [name for name, path in modules.items() if path.is_dir()]


def _build_command(recipe: Recipe, tree: Path, python: Path) -> str:
    """The sandbox has no network, so what building needs is fetched now."""
    if recipe.build or not ((tree / "setup.py").exists() and any(tree.rglob("*.so"))):
        return recipe.build
    needs = tree.with_name("build-requirements")
    with suppress(FileNotFoundError, KeyError):
        requires = tomli.loads((tree / "pyproject.toml").read_text())["build-system"]["requires"]
        pip_install("--python", python, "--target", needs, "--", *requires)
    return f"PYTHONPATH={shlex.quote(str(needs))} python setup.py build_ext --inplace"
