"""The packages that a task's manifest declares: npm modules, crates and jars.

Each set is fetched once, by the language's own tool, from a manifest that we write. No package's
code runs then, and no answer has a say in it. Answers can only read the result.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tomli

from evalharness.support.children import run_tool
from evalharness.support.digests import digest
from evalharness.support.errors import InputError
from evalharness.support.files import built_once, cache_folder

Tree = Mapping[str, str]
"""A task's files, by path."""
SHIMS = ".evalharness"  # a folder on the PATH of every test command
JUNIT_VERSION = "5.10.0"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.5.0:copy-dependencies"
GRADLE_DEPENDENCY = re.compile(
    r"""(?m)^\s*(?:\w*[iI]mplementation|api|\w*Only)\b.*?["']([\w.-]+):([\w.-]+):?([\w.-]*)["']"""
)
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>evalharness</groupId><artifactId>packages</artifactId><version>1</version>
<dependencyManagement><dependencies>{}</dependencies></dependencyManagement>
<dependencies>{}</dependencies></project>"""


@dataclass(frozen=True)
class Packages:
    """What a test command gets, beside the toolchain and the task's files."""

    readable: Sequence[str] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    problem: str = ""
    """Why the declared ones could not be fetched. Those installed on this machine then serve."""


@dataclass(frozen=True)
class Fetched:
    folder: Path | None = None
    problem: str = ""


def node_modules(trees: Iterable[Tree], npm: str) -> Fetched:
    wanted: dict[str, str] = {}
    for tree in trees:
        with suppress(
            AttributeError, TypeError, ValueError
        ):  # the test tool will say what is wrong
            manifest = json.loads(tree.get("package.json", "{}"))
            wanted |= {**manifest.get("devDependencies", {}), **manifest.get("dependencies", {})}
    # Others are fetched by git, which runs their scripts, or lie in the task's own folder.
    wanted = {
        name: version for name, version in wanted.items() if not re.search("[:/]", str(version))
    }

    def fetch(folder: Path) -> None:
        (folder / "package.json").write_text(json.dumps({"dependencies": wanted}))
        run_tool(
            "npm install",
            npm,
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            folder=folder,
        )

    return _fetched("node_modules", sorted(wanted.items()), fetch)


def crates(trees: Iterable[Tree], cargo: Path) -> Fetched:
    wanted = set()
    for tree in trees:
        with suppress(AttributeError, TypeError, ValueError):
            manifest = tomli.loads(tree.get("Cargo.toml", ""))
            for table in ("dependencies", "dev-dependencies", "build-dependencies"):
                wanted |= {_crate(*pair) for pair in manifest.get(table, {}).items()}
    lines = sorted(wanted - {""})

    def fetch(folder: Path) -> None:
        head = '[package]\nname = "packages"\nversion = "1.0.0"\nedition = "2021"\n'
        head += '[lib]\npath = "lib.rs"\n[workspace]\n[dependencies]\n'
        (folder / "Cargo.toml").write_text(
            head + "".join(f"c{n} = {x}\n" for n, x in enumerate(lines))
        )
        (folder / "lib.rs").touch()
        settings = {"CARGO_NET_RETRY": "1", "RUSTC": str(cargo.with_name("rustc"))}
        run_tool(
            "cargo vendor",
            cargo,
            "vendor",
            "--quiet",
            "--respect-source-config",
            folder=folder,
            settings=settings,
        )

    return _fetched("vendor", lines, fetch)


def _crate(name: str, given: Any) -> str:
    """As a manifest has it, or "" if it is not from the registry."""
    keys = {"package": name, **({"version": given} if isinstance(given, str) else given)}
    pairs = (f"{json.dumps(key)} = {json.dumps(value)}" for key, value in keys.items())
    return "" if keys.keys() & {"path", "git", "workspace"} else f"{{ {', '.join(pairs)} }}"


def declared_jars(trees: Iterable[Tree]) -> list[tuple[str, ...]]:
    """The group, artifact and version of each, from Gradle's or Maven's manifest."""
    wanted: set[tuple[str, ...]] = set()
    for tree in trees:
        for name in ("build.gradle", "build.gradle.kts"):
            wanted |= {*GRADLE_DEPENDENCY.findall(tree.get(name, ""))}
        with suppress(ElementTree.ParseError):
            pom = ElementTree.fromstring(tree.get("pom.xml", ""))
            named = {
                f"${{{e.tag.rpartition('}')[2]}}}": e.text or ""
                for e in pom.findall("{*}properties/*")
            }
            for each in pom.findall("{*}dependencies/*") + pom.findall(
                "{*}dependencyManagement/*/*"
            ):
                parts = (
                    each.findtext(f"{{*}}{tag}", "").strip()
                    for tag in ("groupId", "artifactId", "version")
                )
                wanted.add(tuple(named.get(part, part) for part in parts))
    return sorted(jar for jar in wanted if re.fullmatch(r"[\w.-]+", "".join(jar)))


def jars(wanted: Sequence[tuple[str, ...]]) -> Fetched:
    """With the launcher that runs JUnit's tests, if they include JUnit."""
    if any(group.startswith("org.junit") for group, _, _ in wanted):
        versions = [
            v for group, _, v in wanted if v and group in ("org.junit", "org.junit.jupiter")
        ]
        bom = "org.junit", "junit-bom", [*versions, JUNIT_VERSION][0]
        wanted = sorted({*wanted, bom, ("org.junit.platform", "junit-platform-console", "")})

    def element(group: str, artifact: str, version: str) -> str:
        text = f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
        text += f"<version>{version}</version>" if version else ""
        text += "<type>pom</type><scope>import</scope>" if artifact.endswith("-bom") else ""
        return f"<dependency>{text}</dependency>"

    def fetch(folder: Path) -> None:
        boms = "".join(element(*jar) for jar in wanted if jar[1].endswith("-bom"))
        rest = "".join(element(*jar) for jar in wanted if not jar[1].endswith("-bom"))
        (folder / "pom.xml").write_text(POM.format(boms, rest))
        if not shutil.which("mvn"):
            raise InputError("Maven is not installed: apt install maven")
        run_tool(
            "mvn",
            "mvn",
            "--batch-mode",
            "--quiet",
            COPY_JARS,
            "-DoutputDirectory=jars",
            folder=folder,
        )

    return _fetched("jars", wanted, fetch)


def _fetched(inner: str, wanted: Sequence[object], fetch: Callable[[Path], None]) -> Fetched:
    folder = Path(os.path.realpath(cache_folder())) / "environments" / digest(inner, wanted)

    def build() -> str:
        folder.mkdir()
        fetch(folder)
        return inner

    try:
        return Fetched(folder / built_once(folder, build)) if wanted else Fetched()
    except InputError as error:
        return Fetched(problem=str(error))


def command_word(name: str) -> re.Pattern[str]:
    """Finds it in a shell script, but not as a part of a path or of a longer name."""
    return re.compile(rf"(?<![\w./-]){name}(?![\w./-])")
