"""TypeScript, by tsc and Node. A type error fails a program."""

import json
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from evalharness.core.config import JudgeConfig
from evalharness.core.failure_kinds import COMPILE_ERROR
from evalharness.core.task import Program
from evalharness.core.verdict import BuildError, Failure
from evalharness.languages import compile_servers
from evalharness.languages.javascript import GUARD, NODE, JavaScript
from evalharness.languages.language import Example, Executable, Steps, first_line
from evalharness.languages.toolchain import Tool, ask
from evalharness.sandbox.sandbox import Sandbox


class _Script(Tool):
    @cached_property
    def version(self) -> str:
        return ask(NODE.path, self.path, "--version")


TSC = _Script("tsc", "npm install --global typescript@5")
CONSOLE = "declare var console: {log(...a: any[]): void; error(...a: any[]): void};"
FOR_SCRIPTS = "declare var require: any; declare var process: any;"
SERVER_BYTES = 1 << 30
NAMES_FILES = re.compile(r"\bimport\b|///")
DECLARED = re.compile(
    r"^(?:declare )?(?:const|let|var|function|class|interface|type|enum|namespace) (\w+)", re.M
)


class TypeScript(JavaScript):
    name, file_name = "typescript", "main.ts"
    grammar = "tree_sitter_typescript:language_typescript"
    fence_names = ()
    declaration = "declare var evalharness: any"
    tools = (NODE, TSC)
    example = Example("function f(): number { return {}; }", "if (f() != 2) throw new Error();")

    def build(self, sandbox: Sandbox, program: Program, rules: JudgeConfig) -> Executable:
        """Reading the browser's types takes most of tsc's time, and few programs touch them."""
        steps = self.steps(program)
        if self._browsers_names.isdisjoint(re.findall(r"\w+", steps.files[self.file_name])):
            files = {**steps.files, "console.d.ts": CONSOLE}
            build = [*steps.build, "--lib", "esnext", "console.d.ts"]
            try:
                return self._checked(replace(steps, files=files, build=build), sandbox, rules)
            except BuildError as error:
                if "log(" not in error.failure.message:
                    raise
        return self._checked(steps, sandbox, rules)

    def _checked(self, steps: Steps, sandbox: Sandbox, rules: JudgeConfig) -> Executable:
        """By the server, unless the program names other files, which could add to the libraries."""
        library, made = Path(TSC.path).parents[1] / "lib/typescript.js", None
        if library.exists() and not NAMES_FILES.search(steps.files[self.file_name]):
            argv = [NODE.path, "--single-threaded", "-e", compile_servers.TSC, str(library)]
            policy = replace(self.toolchain, memory_bytes=SERVER_BYTES, runs_commands=True)
            request = json.dumps({"words": steps.build[3:], "files": steps.files})
            made = compile_servers.compiled(sandbox, argv, policy, request)
        if isinstance(made, str):
            raise BuildError(Failure(COMPILE_ERROR, first_line(self.error, made)))
        made = made and {**made, "guard.js": GUARD.encode()}
        return self.carry_out(steps, sandbox, rules, made)

    def steps(self, program: Program) -> Steps:
        steps = super().steps(program)
        files = {**steps.files, "node.d.ts": "" if program.has_tests else FOR_SCRIPTS}
        build = ["node", "--single-threaded", TSC.path, "--target", "esnext", "--skipLibCheck"]
        build += ["--noEmitOnError", "node.d.ts", self.file_name]
        return replace(steps, files=files, build=build, built=["*.js"])

    @cached_property
    def _browsers_names(self) -> set[str]:
        folder = Path(TSC.path).parents[1] / "lib"
        files = [*folder.glob("lib.dom*.d.ts"), *folder.glob("lib.scripthost.d.ts")]
        return {n for file in files for n in DECLARED.findall(file.read_text())} - {"console"}
