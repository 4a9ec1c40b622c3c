"""The manual as a site, and the reference that is generated for it."""

import json
import re
import subprocess
import sys

import pytest

from tests.test_docs import PAGES, ROOT

pytestmark = pytest.mark.long
PINNED = (ROOT / "tests/surface.txt").read_text().splitlines()


def pinned(kind):
    return [line.removeprefix(f"{kind} ") for line in PINNED if line.startswith(f"{kind} ")]


def test_the_written_reference_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/write-reference", tmp_path], check=True)
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    committed = {name: (ROOT / "docs/reference" / name).read_text() for name in written}
    assert committed == written, "run scripts/write-reference"
    for kind, text in (
        ("card", written["cards.md"]),
        ("config", written["config.md"] + written["options.md"]),
    ):
        names = {key.split()[-1].rpartition(".")[2] for key in pinned(kind)}
        assert [name for name in names if f"| `{name}` |" not in text] == []


def test_the_site_builds_without_a_warning(tmp_path):
    page = (ROOT / "docs/contributing.md").read_text()
    arguments = re.search(r"`sphinx-build (-W .*) build/site`", page)[1].split()
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "sphinx", *arguments, site], cwd=ROOT, check=True)

    search = (site / "searchindex.js").read_text()
    index = json.loads(search[search.index("(") + 1 : search.rindex(")")])
    assert {ROOT / f"{name}.md" for name in index["docnames"]} == set(PAGES)
    assert "landlock" in index["terms"]
    listed = re.findall(r'<dt [^>]*id="([^"]+)"', (site / "docs/reference/python.html").read_text())
    public = {name for name in pinned("python") if re.fullmatch(r"evalharness[\w.]+", name)}
    assert set(listed) == public
    commands = (site / "docs/reference/commands.html").read_text()
    assert 'id="cmdoption-evalharness-compare-margin"' in commands
