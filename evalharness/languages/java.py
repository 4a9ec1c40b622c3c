"""Java, by a JDK."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from evalharness.core.config import JudgeConfig
from evalharness.core.failure_kinds import COMPILE_ERROR
from evalharness.core.task import Program, Task
from evalharness.core.verdict import BuildError, Failure
from evalharness.languages import compile_servers
from evalharness.languages.classes import ClassLanguage
from evalharness.languages.language import Example, Executable, Steps, first_line
from evalharness.languages.packages import SHIMS, Packages, Tree, command_word, declared_jars, jars
from evalharness.languages.parsed import Item, in_halves, items_in, items_of
from evalharness.languages.toolchain import MissingToolchain, Tool, ask, prepared
from evalharness.sandbox.sandbox import Sandbox

JAVAC = Tool("javac", "apt install default-jdk-headless", ["-version"])
JAVA = Tool("java", JAVAC.install, ["-version"], lambda _: Path(JAVAC.path).with_name("java"))
QUICK = ["-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:ActiveProcessorCount=1", "-Xshare:auto"]
COMPILER = [*QUICK, "-XX:TieredStopAtLevel=1", "-Xss16m"]
OPTIONS = ["-proc:none", "-nowarn"]
SERVER_BYTES = 1 << 30
JAVATUPLES = "/usr/share/java/javatuples.jar"
SYSTEM_JARS = Path("/usr/share/java")
JUNIT_JARS = """
    junit-jupiter* junit-platform-commons junit-platform-console junit-platform-engine
    junit-platform-launcher junit-platform-reporting open-test-reporting* opentest4j*
    apiguardian-api picocli univocity-parsers assertj-core byte-buddy
"""
JUNIT = f"""#!/bin/sh
mkdir {SHIMS}/classes
find . -name '*.java' -exec javac -J{" -J".join(COMPILER)} {" ".join(OPTIONS)} -encoding UTF8 \\
    -d {SHIMS}/classes {{}} + || exit
exec java {" ".join(QUICK)} -ea -Xmx2g -Dfile.encoding=UTF-8 \\
    -cp "{SHIMS}/classes:src/main/resources:src/test/resources:$CLASSPATH" \\
    org.junit.platform.console.ConsoleLauncher --scan-classpath {SHIMS}/classes \\
    --include-classname '.*' --disable-banner --disable-ansi-colors "$@"
"""
USUAL = """
import java.io.*;
import java.math.BigInteger;
import java.util.*;
import java.util.stream.*;

class Usual {
    public static void main(String[] args) throws IOException {
        InputStream bytes = new ByteArrayInputStream("1 2 3 a\\nb".getBytes());
        Scanner in = new Scanner(new BufferedInputStream(bytes));
        int n = in.nextInt();
        String text = n + " " + in.nextLong() + in.nextDouble() + in.next() + in.nextLine();
        new BufferedReader(new InputStreamReader(System.in)).readLine();
        new StreamTokenizer(new StringReader(new StringTokenizer(text).nextToken())).nextToken();
        List<Integer> all = Arrays.stream(text.split("\\\\s+")).map(String::length)
            .sorted().collect(Collectors.toList());
        all.sort(Comparator.comparingInt(x -> -x));
        Arrays.sort(IntStream.range(0, n).map(x -> x * x).toArray());
        new TreeMap<>(Map.of(n, n)).merge(n, n, Integer::sum);
        List.of(new PriorityQueue<>(all), new TreeSet<>(all), new LinkedList<>(all)).toString();
        try (PrintWriter out = new PrintWriter(new BufferedOutputStream(System.out))) {
            out.printf("%d %.2f %s%n", n, 0.5, BigInteger.TEN.pow(40));
        }
    }
}
"""
END = """
class EvalharnessEnd {{
    static int exit(int status) {{
        try {{
            byte[] marker = String.join("", {marker}).getBytes();
            if ({owner}.class.desiredAssertionStatus())
                new java.io.FileOutputStream(java.io.FileDescriptor.out).write(marker);
        }} catch (java.io.IOException closed) {{}}
        return status;
    }}
    public static void main(String[] args) throws Throwable {{
        {owner}.main(args);
        exit(0);
    }}
}}
"""


class Java(ClassLanguage):
    name, file_name, grammar = "java", "Main.java", "tree_sitter_java"
    tools = (JAVAC, JAVA)
    usual_class = "Solution"
    no_checks = "public static void main(String[] args) {}"
    exit_call = r"System\.exit|Runtime\.getRuntime\(\)\.(?:exit|halt)"
    failed_check = "AssertionError"
    example = Example(
        "class A { static int f() { return {}; } }",
        "public static void main(String[] args) { assert f() == 2; }",
    )

    def libraries(self) -> list[str]:
        """The jars on CLASSPATH, and Debian's javatuples."""
        named = [*os.environ.get("CLASSPATH", "").split(os.pathsep), JAVATUPLES]
        return [os.path.realpath(p) for p in named if p.endswith(".jar") and os.path.isfile(p)]

    def missing_libraries(self, source: str) -> list[str]:
        is_there = any("javatuples" in jar for jar in self.libraries())
        return ["javatuples: apt install libjavatuples-java"] * (
            "org.javatuples" in source and not is_there
        )

    def packages(self, script: str, trees: Sequence[Tree]) -> Packages:
        fetched = jars(declared := declared_jars(trees))
        found = sorted(fetched.folder.glob("*.jar")) if fetched.folder else []
        if not any("junit-platform-console" in jar.name for jar in found):
            names = [*JUNIT_JARS.split(), *(artifact for _, artifact, _ in declared)]
            found += sorted({j.resolve() for n in names for j in SYSTEM_JARS.glob(f"{n}.jar")})
        paths = [*map(str, found), *self.libraries()]
        if command_word("junit").search(script) and not any(
            "junit-platform-console" in p for p in paths
        ):
            why = f" ({fetched.problem})" if fetched.problem else ""
            raise MissingToolchain(
                f"JUnit was not found{why}. Install it (apt install junit5 libassertj-core-java)."
            )
        settings = {"CLASSPATH": os.pathsep.join([*paths, "."])}
        return Packages(
            [*map(str, found)], {f"{SHIMS}/junit": JUNIT}, {}, settings, fetched.problem
        )

    def with_tests(self, program: Program, tests: str, marker: str) -> str:
        """Tests that are a bare `main` go inside the program's class."""
        source = program.preamble + program.files[self.file_name]
        if "main" not in tests:
            raise ValueError("they have no main method")
        imports = "".join(re.findall(r"(?m)^import .*;", tests))
        tests = re.sub(r"(?m)^import .*;", "", tests)
        if not (owner := self._class_with(tests, r"\bmain\s*\(")):
            source, owner = self._with_members(source, tests)
            tests = ""
        else:
            tests = self.with_exits_marked(tests, "EvalharnessEnd.exit")
        end = END.format(owner=owner, marker=in_halves(marker, ", "))
        return f"{imports}{source}\n{tests}{end}"

    def _with_members(self, source: str, members: str) -> tuple[str, str]:
        """Puts them in the class whose methods they call, and gives its name too."""
        if not self.parse(f"class A {{{members}").has_error:  # they close the prompt's class
            members = members[: members.rindex("}")]
        head = "class A {"
        members = self.with_exits_marked(f"{head}{members}\n}}", "EvalharnessEnd.exit")[
            len(head) : -1
        ]
        classes, called = self._classes(source), set(re.findall(r"(?<![\w.])(\w+)\s*\(", members))

        def fitness(name: str) -> tuple[bool, bool]:
            methods = re.findall(r"[\w>\]] +(\w+)\s*\([^;{()]*\)[\w\s,.]*\{", classes[name])
            return not called.isdisjoint({*methods} - {"main", name}), name in (
                "Problem",
                "Solution",
            )

        owner = max(reversed(classes), key=fitness, default="Problem")
        body = classes.get(owner, source)
        # The tests' main takes the place of the program's own.
        start, brace, end = re.sub(r"(?<=\bvoid )main(?=\s*\()", "ownMain", body).rpartition("}")
        return source.replace(body, f"{start}\n{members}\n{brace}{end}", 1), owner

    def steps(self, program: Program) -> Steps:
        source = super().steps(program).files[self.file_name]
        source = re.sub(r"(?m)^package [\w.]+;", "", source)
        # Then the file may have any name.
        source = re.sub(r"(?m)^public +(?=(?:final +)?class )", "", source)
        main = self._class_with(source, r"\bmain *\(") or "Main"
        public = re.search(
            r"\bpublic +(?:final +)?class +(\w+)", self._classes(source).get(main, "")
        )
        path = f"{main}.java" if public and public[1] == main else self.file_name
        jars = ["-cp", os.pathsep.join([".", *self.libraries()])]
        build = ["javac", *(f"-J{flag}" for flag in COMPILER), *jars]
        build += ["-encoding", "UTF8", *OPTIONS, "-d", ".", path]
        checks = ["-ea"] if program.has_tests else ["-Xss256m", "-DONLINE_JUDGE=true"]
        run = [
            "java",
            *QUICK,
            *self._archive,
            "-Xmx2g",
            "-Dfile.encoding=UTF-8",
            *checks,
            *jars,
            main,
        ]
        return Steps({path: source}, build, ["*.class"], run)

    def build(self, sandbox: Sandbox, program: Program, rules: JudgeConfig) -> Executable:
        steps, made = self.steps(program), None
        ((path, source),) = steps.files.items()
        if self._server and path.isascii():
            policy = replace(self.toolchain, memory_bytes=SERVER_BYTES, runs_commands=True)
            made = compile_servers.compiled(sandbox, self._server, policy, path, source)
        if isinstance(made, str) and (line := first_line(r"\.java:\d+: error: ", made)):
            raise BuildError(Failure(COMPILE_ERROR, line))
        return self.carry_out(steps, sandbox, rules, None if isinstance(made, str) else made)

    def items(self, source: str, task: Task) -> list[Item]:
        """The class that holds the function is taken apart, whatever the model has called it."""
        found = []
        for node, item in items_of(self.parse(source)):
            body = node.child_by_field_name("body") if node.type == "class_declaration" else None
            members = [*items_in(body, is_member=True)] if body else []
            if task.prompt and any(task.entry_point in member.names for member in members):
                own = re.compile(rf"\b{min(item.names)}\b")
                found += [replace(m, text=own.sub(self.owner(task), m.text)) for m in members]
            else:
                is_member = node.type in ("method_declaration", "local_variable_declaration")
                found.append(replace(item, is_member=is_member))
        return found

    def _classes(self, source: str) -> dict[str, str]:
        items = items_in(self.parse(source))
        return {min(i.names): i.text for i in items if i.kind == "class_declaration" and i.names}

    def _class_with(self, source: str, pattern: str) -> str:
        classes = reversed(self._classes(source).items())
        return next((name for name, text in classes if re.search(pattern, text)), "")

    @cached_property
    def _archive(self) -> list[str]:
        """The JDK's classes that most programs use, ready to be mapped."""

        def make(folder: Path) -> None:
            (folder / "Usual.java").write_text(USUAL)
            ask(JAVAC.path, "Usual.java", cwd=folder)
            ask(JAVA.path, "-Xshare:off", "-XX:DumpLoadedClassList=all", "Usual", cwd=folder)
            lines = (folder / "all").read_text().splitlines(keepends=True)
            (folder / "list").write_text("".join(line for line in lines if "Usual" not in line))
            dump = "-Xshare:dump", "-XX:SharedClassListFile=list", "-XX:SharedArchiveFile=jdk.jsa"
            ask(JAVA.path, "-Xmx2g", *dump, "-cp", "", cwd=folder)

        folder = prepared("java-classes", (JAVA.path, JAVA.version, USUAL), make)
        return [f"-XX:SharedArchiveFile={folder}/jdk.jsa", "-Xlog:disable"] if folder else []

    @cached_property
    def _server(self) -> list[str]:
        def make(folder: Path) -> None:
            (folder / "Server.java").write_text(compile_servers.JAVAC)
            ask(JAVAC.path, "Server.java", cwd=folder)

        folder = prepared("javac", (JAVAC.path, JAVAC.version, compile_servers.JAVAC), make)
        jars = os.pathsep.join([*self.libraries(), "."])
        start = [JAVA.path, *COMPILER, "-Xms16m", "-Xmx256m", "-cp", str(folder), "Server"]
        return [*start, *OPTIONS, "-cp", jars] if folder else []
