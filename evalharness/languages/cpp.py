"""C++ and C, by the GNU compilers or others that take their flags."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from evalharness.languages.language import Example, Program, Steps
from evalharness.languages.parsed import ParsedLanguage
from evalharness.languages.toolchain import Tool, ask, listings, prepared

FOR_CONTESTS = ("-O2", "-DONLINE_JUDGE")
ALL_HEADERS = "#include <bits/stdc++.h>"
# Before it may stand only what cannot change its meaning.
INCLUDES_ALL_HEADERS = re.compile(
    r"(?:\s|//.*\n|/\*(?:(?!\*/)[\s\S])*\*/|# *include *<[\w./]+>)*"
    r"# *include *[<\"]bits/stdc\+\+\.h"
)
MAIN = re.compile(r"\bmain *\([^)]*\)\s*\{")
# Goes between the program and its tests. It restores `assert`, and its function prints the marker
# when `main` returns, but not on `exit`.
END = """
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
static void evalharness_end(int *unused) {{ puts("{marker}"); fflush(stdout); }}
"""


class C(ParsedLanguage):
    name, file_name, grammar = "c", "main.c", "tree_sitter_c"
    tools = (Tool("gcc", "apt install gcc"),)
    standard = "-std=gnu11"
    no_checks = "int main() {}"
    failed_check = r"Assertion .* failed"
    error = r"\berror\b|undefined reference|what\(\):"
    example = Example("int f() { return {}; }", "int main() { assert(f() == 2); }")

    def installed_libraries(self) -> Mapping[str, Sequence[str]]:
        return listings([Path(self.tools[0].path).parents[1] / "include", "/usr/include"])

    def with_tests(self, program: Program, tests: str, marker: str) -> str:
        guard = r"\g<0> int evalharness_guard __attribute__((cleanup(evalharness_end))) = 0;"
        tests, mains = MAIN.subn(guard, tests)
        if not mains:
            raise ValueError("they have no main function")
        return program.preamble + program.files[self.file_name] + END.format(marker=marker) + tests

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


@cache
def _precompiled(compiler: Tool, flags: tuple[str, ...]) -> Path | None:
    def make(folder: Path) -> None:
        (folder / "all.h").write_text(ALL_HEADERS)
        ask(compiler.path, *flags, "-x", "c++-header", "all.h", cwd=folder)

    folder = prepared("cpp-header", (compiler.path, compiler.version, flags), make)
    return folder and folder / "all.h"
