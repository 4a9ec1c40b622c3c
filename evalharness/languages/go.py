"""Go, by its own toolchain."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from evalharness.core.task import Program, Task
from evalharness.languages.language import Example, Steps
from evalharness.languages.parsed import Item, ParsedLanguage, in_halves, items_in
from evalharness.languages.toolchain import Tool, ask, prepared
from evalharness.sandbox.policy import Command

GO = Tool(
    "go", "apt install golang-go", ["version"], lambda go: Path(ask(go, "env", "GOROOT"), "bin/go")
)
SETTINGS = {
    "CGO_ENABLED": "0",
    "GOTOOLCHAIN": "local",
    "GOPROXY": "off",
    "GOFLAGS": "-buildvcs=false",
}
COMMON_PACKAGES = """
    bufio bytes cmp container/heap container/list crypto/md5 encoding/hex encoding/json errors fmt
    io maps math math/big math/bits math/cmplx math/rand os reflect regexp slices sort strconv
    strings sync testing time unicode unicode/utf8
"""
TESTIFY = "github.com/stretchr/testify/assert"
IMPORTED = re.compile(r'(?:(\w+|\.) +)?"([\w./-]+)"')
END = "\nfunc TestEvalharnessEnd(t *testing.T) {{ t.Log({marker}) }}\n"


class Go(ParsedLanguage):
    name, file_name, grammar = "go", "main.go", "tree_sitter_go"
    fence_names = ("golang", "go_test.go")
    tools = (GO,)
    build_seconds = 90.0
    no_checks = "func TestNothing(t *testing.T) {}"
    folder_build = "go build ./..."
    failed_check = r"_test\.go:\d+: |Error Trace:"
    error = r"\.go:\d+:\d+: |^panic: |^fatal error: "
    example = Example(
        "func f() int { return {} }", 'func TestF(t *testing.T) { if f() != 2 { t.Error("no") } }'
    )

    def libraries(self) -> list[str]:
        root = Path(GO.path).parents[1]
        folders = [str(root), str(root / "src"), *self._gopath]
        return [*(os.path.realpath(folder) for folder in folders), str(root)]

    def missing_libraries(self, source: str) -> list[str]:
        lacks = TESTIFY in source and not self._has_testify
        return ["testify: apt install golang-github-stretchr-testify-dev"] * lacks

    def command(self, argv: Sequence[str], files: Mapping[str, bytes]) -> Command:
        """Go writes to its cache, so each sample has its own, of links to the prepared one."""
        command = super().command(
            argv, {".config/go/telemetry/mode": b"off", ".tmp/_": b"", **files}
        )
        environment = {**command.environment, **SETTINGS, "TMPDIR": "$HOME/.tmp", "GOMAXPROCS": "2"}
        environment["GOROOT"] = str(Path(GO.path).parents[1])  # which it would look up in /proc
        if "go.mod" not in files and any(b'"github.com/' in text for text in files.values()):
            environment |= self._without_modules
        return replace(command, environment=environment, links=self._cached)

    def shell_command(self, script: str, files: Mapping[str, bytes]) -> Command:
        command = super().shell_command(script, files)
        environment = {**command.environment, "GOFLAGS": f"{SETTINGS['GOFLAGS']} -v"}
        if "GO111MODULE" not in environment and not any(p.endswith("go.mod") for p in files):
            release = re.findall(r"go(\d+\.\d+)", GO.version)[0]
            module = f"module solution\n\ngo {release}\n".encode()
            command = replace(command, files={**command.files, "go.mod": module})
        return replace(command, environment=environment)

    def placed_tests(
        self, tests: Mapping[str, bytes], sources: Mapping[str, str]
    ) -> Mapping[str, bytes]:
        """Beside the sources of their package. Tests in a package of their own stay in `tests/`."""
        paths = sorted((path for path in sources if path.endswith(".go")), key=_depth, reverse=True)
        homes = {_package(sources[path]): os.path.dirname(path) for path in paths}
        placed, stay = {}, False
        for path, content in tests.items():
            inner = path.removeprefix("tests/")
            if inner.endswith(".go") and "/" not in inner:
                package = _package(content.decode("utf-8-sig", "replace"))
                if package in homes:
                    inner = os.path.join(homes[package], inner)
                else:
                    stay |= "" in homes.values() or package in ("test", "tests")
            placed[inner] = content
        return tests if stay else placed

    def with_tests(self, program: Program, tests: str, marker: str) -> str:
        """The preamble's imports are added only where they are used, as Go demands."""
        if not re.search(r"(?m)^func Test", tests):
            raise ValueError("they have no Test function")
        # With a TestMain, the program would choose the exit status.
        source = re.sub(r"\bTestMain\b", "ownTestMain", program.files[self.file_name])
        items = [*self.items(source, None), *self.items(tests, None)]
        own = {pair for item in items if item.is_import for pair in _imports(item.text)}
        code = [item.text for item in items if not item.is_import]
        if self.parse(source).has_error:  # the compiler is to say what is wrong
            code = [re.sub(r"(?m)^(?:package .*|import (?:\([^)]*\)|.*))", "", source), tests]
        text = "\n".join(code) + END.format(marker=in_halves(marker, " + "))
        offered = {*_imports(program.preamble), ("", "testing"), *[("", "fmt")] * ("fmt." in tests)}
        own -= {*_imports(program.preamble)}
        taken = {_name(pair) for pair in own}
        own |= {pair for pair in offered if _name(pair) not in taken and self._uses(text, pair)}
        return _source(own, text)

    def steps(self, program: Program) -> Steps:
        source = program.files[self.file_name]
        if not program.has_tests:
            return Steps(
                program.files, ["go", "build", "-o", "main", "main.go"], ["main"], ["./main"]
            )
        build = ["go", "test", "-c", "-ldflags=-s -w", "-o", "main", "main_test.go"]
        return Steps(
            {"main_test.go": source}, build, ["main"], ["./main", "-test.v", "-test.paniconexit0"]
        )

    def items(self, source: str, task: Task | None) -> list[Item]:
        return [*items_in(self.parse(source))]

    def join(self, items: Sequence[Item], task: Task) -> str:
        """Without the imports that served only what was dropped."""
        text = "\n\n".join(item.text for item in items if not item.is_import) + "\n"
        imports = {pair for item in items if item.is_import for pair in _imports(item.text)}
        return _source({pair for pair in imports if self._uses(text, pair)}, text)

    def _uses(self, text: str, pair: tuple[str, str]) -> bool:
        code = re.sub(r'"(?:\\.|[^"\\\n])*"|//.*|/\*[\s\S]*?\*/', "", text)
        return _name(pair) in "_." or bool(re.search(rf"(?<![\w.]){_name(pair)}\.[A-Z]", code))

    @cached_property
    def _gopath(self) -> list[str]:
        folders = [*ask(GO.path, "env", "GOPATH").split(os.pathsep), "/usr/share/gocode"]
        return [f"{folder}/src" for folder in folders if os.path.isdir(f"{folder}/src/{TESTIFY}")]

    @property
    def _has_testify(self) -> bool:
        return bool(self._gopath)

    @property
    def _without_modules(self) -> dict[str, str]:
        return {"GO111MODULE": "off", "GOPATH": os.pathsep.join(map(os.path.dirname, self._gopath))}

    @cached_property
    def _cached(self) -> dict[str, str]:
        def make(folder: Path) -> None:
            settings = {**SETTINGS, "GOCACHE": str(folder / "cache")}
            known = set(ask(GO.path, "list", "std", env=settings).split())
            common = [name for name in COMMON_PACKAGES.split() if name in known]
            runs = [(common, {}), *[([TESTIFY], self._without_modules)] * self._has_testify]
            for packages, mode in runs:
                test = _source({("_", name) for name in packages}, "")
                (folder / "main_test.go").write_text(test)
                ask(GO.path, "test", "-c", "main_test.go", cwd=folder, env=settings | mode)

        folder = prepared("go", (GO.path, GO.version, self._gopath, COMMON_PACKAGES), make)
        files = folder.glob("cache/*/*") if folder else ()
        return {f".cache/go-build/{file.parent.name}/{file.name}": str(file) for file in files}


def _package(source: str) -> str:
    found = re.search(r"(?m)^package +(\w+)", source)
    return found[1].removesuffix("_test") if found else ""


def _depth(path: str) -> int:
    return path.count("/")


def _imports(text: str) -> list[tuple[str, str]]:
    return [("" if alias == "import" else alias, path) for alias, path in IMPORTED.findall(text)]


def _name(pair: tuple[str, str]) -> str:
    return pair[0] or re.sub(r"/v\d+$", "", pair[1]).rpartition("/")[2]


def _source(imports: set[tuple[str, str]], code: str) -> str:
    lines = "".join(
        f'import {alias} "{path}"\n'.replace("  ", " ") for alias, path in sorted(imports)
    )
    return f"package main\n\n{lines}\n{code}"
