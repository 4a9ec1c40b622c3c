"""C++ and C, by the GNU compilers or others that take their flags."""

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from tree_sitter import Node

from evalharness.core.task import Program, Task
from evalharness.languages.language import Example, Steps
from evalharness.languages.packages import SHIMS, Packages, Tree, command_word
from evalharness.languages.parsed import Item, ParsedLanguage, in_halves, inserted, is_named
from evalharness.languages.toolchain import MissingToolchain, Tool, ask, prepared
from evalharness.sandbox.policy import SPARE_OUTPUT

FOR_CONTESTS = ("-O2", "-DONLINE_JUDGE")
ALL_HEADERS = "#include <bits/stdc++.h>"
# Before it may stand only what cannot change its meaning.
INCLUDES_ALL_HEADERS = re.compile(
    r"(?:\s|//.*\n|/\*(?:(?!\*/)[\s\S])*\*/|# *include *<[\w./]+>)*"
    r"# *include *[<\"]bits/stdc\+\+\.h"
)
# Goes between the program and its tests. It restores `assert`, and prints the marker when `main`
# returns or the tests themselves exit, wherever they have sent their output by then.
END = """
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
static int evalharness_exit(int status) {{
    dprintf(EVALHARNESS_OUTPUT, "%s%s\\n", {marker});
    return status;
}}
static void evalharness_end(int *unused) {{ evalharness_exit(0); }}
""".replace("EVALHARNESS_OUTPUT", str(SPARE_OUTPUT))
GUARD = " int evalharness_guard __attribute__((cleanup(evalharness_end))) = 0;"

# At some levels the linker cannot mark its output as a program, so that is copied into one.
CATCH = """#!/bin/sh
case "$*" in *.cpp*) ;; *)
    set -- "$@" $(find . -name '*.cpp' -exec grep -L CATCH_CONFIG_MAIN {{}} +)
esac
{compiler} -std=c++17 -pthread -pipe -I. -isystem {folder} "$@" {folder}/main.o -o SHIMS/built &&
    cat SHIMS/built > SHIMS/tests && exec SHIMS/tests
""".replace("SHIMS", SHIMS)


class C(ParsedLanguage):
    name, file_name, grammar = "c", "main.c", "tree_sitter_c"
    tools = (Tool("gcc", "apt install gcc"),)
    standard = "-std=gnu11"
    no_checks = "int main() {}"
    exit_call = r"(?:std|)(?:::)?(?:exit|_exit|_Exit|quick_exit)"
    failed_check = r"Assertion .* failed"
    error = r"\berror\b|undefined reference|what\(\):"
    example = Example("int f() { return {}; }", "int main() { assert(f() == 2); }")

    def installed_libraries(self) -> Sequence[str | Path]:
        return [Path(self.tools[0].path).parents[1] / "include", "/usr/include"]

    def with_tests(self, program: Program, tests: str, marker: str) -> str:
        bodies = (main.child_by_field_name("body") for main in self._mains(tests))
        if not (
            starts := [
                body.start_byte + body.text.index(b"{") + 1 for body in bodies if body and body.text
            ]
        ):
            raise ValueError("they have no main function")
        tests = inserted(tests, [(start, GUARD) for start in starts])
        source = program.preamble + program.files[self.file_name]
        end = END.format(marker=in_halves(marker, ", "))
        return source + end + self.with_exits_marked(tests, "evalharness_exit")

    def items(self, source: str, task: Task) -> list[Item]:
        """Without a demo's `main` that stands under a condition, where it would stay."""
        for main in [*self._mains(source)]:
            if main.parent and main.parent.type.startswith("preproc"):
                source = source.replace((main.text or b"").decode(errors="replace"), "")
        return super().items(source, task)

    def _mains(self, source: str) -> Iterator[Node]:
        functions = self.find_nodes(source, lambda node: node.type == "function_definition")
        return (
            (node for node in functions if is_named(node, "main")) if "main" in source else iter(())
        )

    def steps(self, program: Program) -> Steps:
        files = super().steps(program).files
        source = files[self.file_name]
        flags = (self.standard, *(program.flags if program.has_tests else FOR_CONTESTS))
        build = [self.tools[0].name, *flags, *self.header_flags(source, flags), "-w", "-pipe"]
        build += [self.file_name, "-o", "main", "-lm", *["-lcrypto"] * ("openssl/" in source)]
        return Steps(files, build, ["main"], ["./main"])

    def header_flags(self, source: str, flags: tuple[str, ...]) -> list[str]:
        """Those that use a precompiled header, where that cannot change the program's meaning."""
        return []


class Cpp(C):
    name, file_name, grammar = "cpp", "main.cpp", "tree_sitter_cpp"
    title = "C++"
    fence_names = ("cc", "cxx")
    tools = (Tool("g++", "apt install g++"),)
    standard = "-std=c++17"

    def header_flags(self, source: str, flags: tuple[str, ...]) -> list[str]:
        header = INCLUDES_ALL_HEADERS.match(source[:5000]) and _precompiled(self.tools[0], flags)
        return ["-include", str(header)] if header else []

    def packages(self, script: str, trees: Sequence[Tree]) -> Packages:
        """Catch's `main` takes longer to compile than most tests, so it is compiled only once."""
        if not command_word("catch2").search(script):
            return Packages()
        own = [text for path, text in trees[-1].items() if path.rpartition("/")[2] == "catch.hpp"]
        header, compiler = [*own, "#include <catch2/catch.hpp>\n"][0], self.tools[0]

        def make(folder: Path) -> None:
            (folder / "catch.hpp").write_text(header, errors="surrogateescape")
            (folder / "main.cpp").write_text('#define CATCH_CONFIG_MAIN\n#include "catch.hpp"\n')
            ask(compiler.path, self.standard, "-c", "main.cpp", cwd=folder)

        if not (folder := prepared("catch", (compiler.path, compiler.version, header), make)):
            raise MissingToolchain(
                "Catch 2 could not be compiled. Install it (apt install catch2)."
            )
        shim = CATCH.format(compiler=shlex.quote(compiler.path), folder=shlex.quote(str(folder)))
        return Packages(files={f"{SHIMS}/catch2": shim, f"{SHIMS}/tests": ""})


@cache
def _precompiled(compiler: Tool, flags: tuple[str, ...]) -> Path | None:
    def make(folder: Path) -> None:
        (folder / "all.h").write_text(ALL_HEADERS)
        ask(compiler.path, *flags, "-x", "c++-header", "all.h", cwd=folder)

    folder = prepared("cpp-header", (compiler.path, compiler.version, flags), make)
    return folder and folder / "all.h"
