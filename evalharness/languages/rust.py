"""Rust, by rustc."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from evalharness.core.task import Program
from evalharness.languages.language import Example, Steps
from evalharness.languages.packages import Packages, Tree, crates
from evalharness.languages.parsed import ParsedLanguage, in_halves, inserted, is_named
from evalharness.languages.toolchain import MissingToolchain, Tool, ask
from evalharness.sandbox.policy import Command

RUSTC = Tool(
    "rustc",
    "rustup toolchain install stable",
    locate=lambda rustc: Path(ask(rustc, "--print", "sysroot"), "bin/rustc"),
)
CRATES = "EVALHARNESS_RUST_CRATES"
SYSTEM_CRATES = Path("/usr/share/cargo/registry")  # Debian's and Fedora's
FOR_CONTESTS = ("--edition=2021", "-O")
BARE_RUSTC = "--edition=2015"  # as MultiPL-E calls it, which is with no crates
KNOWN_CRATES = ("rand", "regex", "md5")
FOR_CARGO = {
    "CARGO_HOME": "$HOME/.cargo-home",
    "CARGO_NET_OFFLINE": "true",
    "CARGO_BUILD_JOBS": "2",
    "CARGO_INCREMENTAL": "0",
    "CARGO_PROFILE_DEV_DEBUG": "false",
    "RUST_TEST_THREADS": "1",  # so that the output names a test that never ends
}


MAIN = "fn main() -> impl ::std::process::Termination { evalharness_exit(evalharness_main()) }"
END = """
fn evalharness_exit<T>(status: T) -> T {{ ::std::println!("{{}}{{}}", {marker}); status }}
"""


class Rust(ParsedLanguage):
    name, file_name, grammar = "rust", "main.rs", "tree_sitter_rust"
    tools = (RUSTC, Tool("cc", "apt install gcc"))
    no_checks = "#[test] fn nothing() {}"
    exit_call = r"(?:(?:::)?std::)?(?:process::)?exit"
    folder_build = "cargo check"
    failed_check = r"assertion .*failed"
    error = r"^error\b|panicked at.*\n.|has overflowed"
    example = Example("fn f() -> i32 { {} }", "fn main() { assert_eq!(f(), 2); }")

    def libraries(self) -> list[Path]:
        return sorted({file.parent for file in self._crates.values()})

    def missing_libraries(self, source: str) -> list[str]:
        used = [name for name in KNOWN_CRATES if re.search(rf"(?m)^use {name}\b", source)]
        lacking = [name for name in used if name not in self._crates]
        return [f"{', '.join(lacking)}: name their folder in {CRATES}"] * bool(lacking)

    def shell_command(self, script: str, files: Mapping[str, bytes]) -> Command:
        """The PATH's cargo may be rustup's shim, which needs the user's home."""
        if "Cargo.toml" in files and not Path(RUSTC.path).with_name("cargo").exists():
            raise MissingToolchain(
                f"cargo was not found beside {RUSTC.path}. Install it (rustup component add cargo)."
            )
        script = re.sub(r"(\bcargo\b[^;&|\n]*?) (?:-q|--quiet)\b", r"\1", script)
        command = super().shell_command(script, files)
        return replace(command, environment={**command.environment, **FOR_CARGO})

    def packages(self, script: str, trees: Sequence[Tree]) -> Packages:
        fetched = crates(trees, Path(RUSTC.path).with_name("cargo"))
        folder = fetched.folder or SYSTEM_CRATES
        if not (fetched.folder or (fetched.problem and folder.is_dir())):
            return Packages(problem=fetched.problem)
        source = '[source]\ncrates-io.replace-with = "own"\n'
        source += f"own.directory = {json.dumps(str(folder))}\n"
        return Packages([str(folder)], {".cargo-home/config.toml": source}, problem=fetched.problem)

    def placed_tests(
        self, tests: Mapping[str, bytes], sources: Mapping[str, str]
    ) -> Mapping[str, bytes]:
        """`tests/` may be Cargo's own, or hold Cargo's `tests/` and `src/`."""
        return {re.sub(r"^tests/(?=tests/|src/)", "", path): text for path, text in tests.items()}

    def with_tests(self, program: Program, tests: str, marker: str) -> str:
        # The program could define macros of these names.
        tests = re.sub(r"(?<![\w:])assert(?:_eq|_ne)?!", r"::std::\g<0>", tests)
        functions = self.find_nodes(tests, lambda node: node.type == "function_item")
        names = [f.child_by_field_name("name") for f in functions if is_named(f, "main")]
        if not (names or "#[test]" in tests):
            raise ValueError("they have neither a main function nor a #[test]")
        if names:
            tests = inserted(tests, [(name.start_byte, "evalharness_") for name in names if name])
            end = MAIN
        else:  # tests run in the order of their names
            end = "#[test] fn zzzz_end() { evalharness_exit(()) }"
        end += END.format(marker=in_halves(marker, ", "))
        tests = self.with_exits_marked(tests, "self::evalharness_exit" if names else "")
        return f"{program.preamble}{program.files[self.file_name]}\n{tests}\n{end}\n"

    def steps(self, program: Program) -> Steps:
        files = super().steps(program).files
        source = files[self.file_name]
        build = ["rustc", *(program.flags if program.has_tests else FOR_CONTESTS), "-Awarnings"]
        build += [f"-L{folder}" for folder in self.libraries()]
        crates = {} if BARE_RUSTC in program.flags else self._crates
        build += [f"--extern={name}={file}" for name, file in crates.items() if name in source]
        is_harness = program.has_tests and "fn zzzz_end" in source
        build += ["-Cstrip=symbols", *["--test"] * is_harness, "-o", "main", self.file_name]
        run = ["./main", *["--test-threads=1", "--nocapture", "--include-ignored"] * is_harness]
        return Steps(files, build, ["main"], run)

    @cached_property
    def _crates(self) -> dict[str, Path]:
        """Cargo has built them, with this same compiler."""
        folder = os.environ.get(CRATES)
        files = sorted(Path(folder).resolve().glob("lib*-*.rlib")) if folder else []
        return {file.name[3:].rpartition("-")[0]: file for file in files}
