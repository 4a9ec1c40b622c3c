"""C#, by Mono and the Roslyn compiler that comes with it, as in MultiPL-E."""

import re
from dataclasses import replace
from pathlib import Path

from evalharness.core.task import Program, Task
from evalharness.languages.classes import ClassLanguage
from evalharness.languages.language import Example, Steps
from evalharness.languages.parsed import (
    Item,
    in_halves,
    inserted,
    items_in,
    items_of,
    text_of,
)
from evalharness.languages.toolchain import Tool

CSC = Tool("csc", "micromamba create -n mono -c conda-forge mono", ["-version"])
MONO = Tool("mono", CSC.install, locate=lambda _: Path(CSC.path).with_name("mono"))
# Mono only logs a failed assertion, so ours takes its place.
ASSERT = re.compile(r"\b(?:System\.Diagnostics\.)?(?:Debug|Trace)\.Assert(?=\s*\()")
USING = re.compile(r"(?m)^[ \t]*using (?:static )?[\w.]+(?: *= *[\w.<>, ]+)?;")
MAIN = re.compile(r"\bstatic\s+(void|int)\s+Main\s*\(([^)]*)\)")
END = "EvalharnessEnd"
HELPERS = """
class {name} {{
    public static void Assert(bool holds, string text = "", string more = "",
            [System.Runtime.CompilerServices.CallerLineNumber] int line = 0) {{
        if (holds) return;
        System.Console.Error.WriteLine("Assertion failed in line " + line + " " + text);
        System.Environment.Exit(1);
    }}
    public static int Exit(int status) {{
        using (var raw = new System.IO.StreamWriter(System.Console.OpenStandardOutput()))
            raw.Write({marker});
        return status;
    }}
}}
"""


class CSharp(ClassLanguage):
    name, file_name, grammar = "csharp", "Main.cs", "tree_sitter_c_sharp"
    fence_names = ("c#", "mono c#", ".net core c#")
    title = "C#"
    tools = (CSC, MONO)
    usual_class = "Problem"
    no_checks = "public static void Main() {}"
    exit_call = r"(?:System\.)?Environment\.Exit"
    failed_check = "^Assertion failed"
    error = r"error CS\d|^[\w.]+Exception\b"
    example = Example(
        "class A { static int F() { return {}; } }",
        "public static void Main() { System.Diagnostics.Debug.Assert(F() == 2); }",
    )

    def libraries(self) -> list[str | Path]:
        return ["/etc/mono", Path(MONO.path).parents[1] / "etc/mono"]

    def with_tests(self, program: Program, tests: str, marker: str) -> str:
        """Our `Main` calls theirs. If theirs is bare, it goes inside the program's class."""
        source = program.preamble + program.files[self.file_name]
        source = re.sub(r"\bMain(?=\s*\()", "OwnMain", source)
        usings, tests = "".join(USING.findall(tests)), USING.sub("", tests)
        if not (main := MAIN.search(tests)):
            raise ValueError("they have no Main method")
        call = f"TestsMain({'args' if main[2].strip() else ''})"
        before, status = ("", call) if main[1] == "int" else (f"{call};", "0")
        body = f"{before} return {END}.Exit({status});"
        both = f"static int Main(string[] args) {{ {body} }} static {main[1]} TestsMain({main[2]})"
        tests = self.with_exits_marked(tests.replace(main[0], both), f"{END}.Exit")
        if not self.classes(tests) and (owner := self.class_called(source, tests)):
            source, tests = inserted(source, [(owner.end_byte - 1, f"\n{tests}\n")]), ""
        helpers = HELPERS.format(name=END, marker=in_halves(marker, " + "))
        return ASSERT.sub(f"{END}.Assert", f"{usings}{source}\n{tests}") + helpers

    def steps(self, program: Program) -> Steps:
        mode = ["-d:DEBUG"] if program.has_tests else ["-d:ONLINE_JUDGE", "-optimize"]
        build = ["csc", "-nologo", *mode, "-r:System.Numerics.dll", "Main.cs"]
        return Steps(super().steps(program).files, build, ["Main.exe"], ["mono", "Main.exe"])

    def items(self, source: str, task: Task) -> list[Item]:
        """The class that holds the function is taken apart. Bare methods are put in one first."""
        usings = [*items_in(self.parse("".join(USING.findall(source))))]
        holders = self.classes_with(source := USING.sub("", source), task.entry_point)
        if not holders and task.entry_point:
            holders = self.classes(source := f"class Problem {{\n{source}\n}}")[:1]
        if not holders:
            return [*usings, *items_in(self.parse(source))]
        holder = holders[-1]
        own = re.compile(rf"\b{text_of(holder.child_by_field_name('name'))}(?=\.)")
        members = items_in(holder.child_by_field_name("body") or holder, is_member=True)
        others = [item for node, item in items_of(holder.parent or holder) if node != holder]
        kept = [*others, *(m for m in members if "Main" not in m.names)]
        return [*usings, *(replace(i, text=own.sub(self.owner(task), i.text)) for i in kept)]
