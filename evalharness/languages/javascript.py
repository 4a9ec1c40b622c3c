"""JavaScript, by Node."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evalharness.failure_kinds import COMPILE_ERROR
from evalharness.languages.language import Example, Program, Steps
from evalharness.languages.parsed import ParsedLanguage
from evalharness.languages.toolchain import Tool, ask
from evalharness.sandbox.policy import Command, Exit
from evalharness.verdicts import Failure

NODE = Tool("node", "apt install nodejs", locate=lambda node: ask(node, "-p", "process.execPath"))
# `console.assert` would only print, and neither it nor `assert` may be switched off.
GUARD = """
const assert = Object.freeze(require("assert"));
const value = (holds, message) => assert.ok(holds, message ?? "console.assert failed");
Object.defineProperty(console, "assert", {value, writable: false, configurable: false});
"""


class JavaScript(ParsedLanguage):
    name, file_name, grammar = "javascript", "main.js", "tree_sitter_javascript"
    fence_names: tuple[str, ...] = ("node", "nodejs", "node.js")
    tools: tuple[Tool, ...] = (NODE,)
    print_statement = ';console.log("{}");'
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
        return super().shell_command(script, files)

    def steps(self, program: Program) -> Steps:
        files = {**super().steps(program).files, "guard.js": GUARD}
        options = ["-r", "./guard.js"] if program.has_tests else ["--stack-size=60000"]
        return Steps(files, (), (), ["node", "--v8-pool-size=1", *options, "main.js"])

    def failure_in(self, ended: Exit) -> Failure | None:
        failure = super().failure_in(ended)
        if failure and failure.message.startswith("SyntaxError") and b"at JSON" not in ended.stderr:
            return replace(failure, kind=COMPILE_ERROR)
        return failure
