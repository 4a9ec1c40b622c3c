"""JavaScript, by Node."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evalharness.core.failure_kinds import COMPILE_ERROR
from evalharness.core.task import Program, Task
from evalharness.core.verdict import Failure
from evalharness.languages.language import Example, Steps
from evalharness.languages.packages import SHIMS, Packages, Tree, command_word, node_modules
from evalharness.languages.parsed import Item, ParsedLanguage, in_halves, inserted, items_in
from evalharness.languages.toolchain import MissingToolchain, Tool, ask
from evalharness.sandbox.policy import Command, Exit

NODE = Tool("node", "apt install nodejs", locate=lambda node: ask(node, "-p", "process.execPath"))
# `console.assert` would only print, and neither it nor `assert` may be switched off. The marker is
# printed at the exit, if the tests chose it, or if they had ended and their promises had settled.
GUARD = """
const assert = Object.freeze(require("assert")), {writeSync} = require("fs");
const value = (holds, message) => assert.ok(holds, message ?? "console.assert failed");
Object.defineProperty(console, "assert", {value, writable: false, configurable: false});

let marker, hasEnded, isDrained, isChosen, pending = 0;
process.on("beforeExit", () => { isDrained = true; });
process.on("exit", () => {
    if (marker && (isChosen || (hasEnded && isDrained && !pending))) writeSync(1, marker);
});
Object.defineProperty(globalThis, "evalharness", {value: Object.freeze({
    begin(...halves) { marker = halves.join(""); },
    end() { hasEnded = true; },
    exit(status) { isChosen = true; return status ?? process.exitCode; },
    await(result) {
        if (result instanceof Promise) { pending++; result.finally(() => pending--); }
    },
})});
"""

JEST = command_word("jest")


class JavaScript(ParsedLanguage):
    name, file_name, grammar = "javascript", "main.js", "tree_sitter_javascript"
    fence_names: tuple[str, ...] = ("node", "nodejs", "node.js")
    tools: tuple[Tool, ...] = (NODE,)
    exit_call = r"process\.exit"
    declaration = ""
    """Of the guard, for a compiler."""
    failed_check = r"^AssertionError.*(?:\n(?! +at ).*){0,60}"  # the values follow, up to the stack
    error = r"^\w*Error\b|error TS\d"
    example = Example("function f() { return {}; }", "console.assert(f() === 2);")

    def libraries(self) -> list[str]:
        """What `npm install --global` has installed, and NODE_PATH."""
        named = os.environ.get("NODE_PATH", "").split(os.pathsep)
        folders = [
            *named,
            *(f"{p}/lib/node_modules" for p in (Path(NODE.path).parents[1], "/usr/local")),
        ]
        return [folder for folder in folders if os.path.isabs(folder) and os.path.isdir(folder)]

    def command(self, argv: Sequence[str], files: Mapping[str, bytes]) -> Command:
        command = super().command(argv, files)
        modules = {"NODE_PATH": os.pathsep.join(self.libraries()), "UV_THREADPOOL_SIZE": "1"}
        return replace(command, environment={**command.environment, **modules})

    def shell_command(self, script: str, files: Mapping[str, bytes]) -> Command:
        if "--test-reporter" not in script:  # the default is TAP only up to Node 22
            script = re.sub(r"\bnode\b[^;&|\n]* --test(?!\S)", r"\g<0> --test-reporter=tap", script)
        # Jest's own limit is on wall time, which would fail a test on a busy machine.
        patience = "" if "--testTimeout" in script else " --testTimeout=3600000"
        return super().shell_command(JEST.sub(rf"\g<0> --verbose{patience}", script), files)

    def packages(self, script: str, trees: Sequence[Tree]) -> Packages:
        is_shipped = any(path.startswith("node_modules/") for path in trees[0])
        beside = Path(NODE.path).with_name("npm")
        fetched = node_modules(
            () if is_shipped else trees, str(beside) if beside.exists() else "npm"
        )
        if folder := fetched.folder:
            return Packages([str(folder)], links={"node_modules": str(folder)})
        installed = [
            path for each in self.libraries() for path in Path(each).glob("jest/bin/jest.js")
        ]
        if JEST.search(script) and not (installed or is_shipped):
            why = f" ({fetched.problem})" if fetched.problem else ""
            raise MissingToolchain(
                f"Jest was not found{why}. Install it (npm install --global jest)."
            )
        shims = {
            f"{SHIMS}/jest": f'#!/bin/sh\nexec node {shlex.quote(str(p))} "$@"\n'
            for p in installed[:1]
        }
        return Packages(files=shims, problem=fetched.problem)

    def with_tests(self, program: Program, tests: str, marker: str) -> str:
        own = {name for item in items_in(self.parse(tests)) for name in item.names}
        edits = []
        # A statement that runs code of the tests' may give a promise, which must then settle.
        for statement in self.parse(tests).named_children:
            if statement.type == "expression_statement":
                call, text = statement.named_children[0], (statement.text or b"").decode("latin-1")
                runs_own = re.search(r"=>|\bfunction\b", text) or re.split(r"\W", text)[0] in own
                if call.type == "call_expression" and runs_own:
                    edits += [(call.start_byte, ";evalharness.await("), (call.end_byte, ")")]
        tests = self.with_exits_marked(inserted(tests, edits), "evalharness.exit")
        source = program.preamble + program.files[self.file_name]
        begin = f"{self.declaration};evalharness.begin({in_halves(marker, ', ')});"
        return f"{source}\n{begin}{tests}\n;evalharness.end();\n"

    def join(self, items: Sequence[Item], task: Task) -> str:
        """Without the imports that served only what was dropped."""
        used = {word for item in items if not item.is_import for word in item.words}
        unused = [
            item
            for item in items
            if item.is_import
            and (names := re.match(r"import\b(.*)\bfrom\b", item.text, re.DOTALL))
            and used.isdisjoint(re.findall(r"\w+", names[1]))
        ]
        return super().join([item for item in items if item not in unused], task)

    def steps(self, program: Program) -> Steps:
        files = {**super().steps(program).files, "guard.js": GUARD}
        options = ["-r", "./guard.js"] if program.has_tests else ["--stack-size=60000"]
        return Steps(files, (), (), ["node", "--v8-pool-size=1", *options, "main.js"])

    def failure_in(self, ended: Exit) -> Failure | None:
        failure = super().failure_in(ended)
        if failure and failure.message.startswith("SyntaxError") and b"at JSON" not in ended.stderr:
            return replace(failure, kind=COMPILE_ERROR)
        return failure
