"""The manual's example, found through another package's entry point."""

import re
from pathlib import Path

import pytest

from tests.decoders.conformance import Conformance
from tests.generating import CHAT_MODEL, need_transformers

pytestmark = pytest.mark.long

PAGE = (
    (Path(__file__).parents[2] / "docs/python.md").read_text().partition("## Adding a back end")[2]
)
SOURCE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.mark.slow
class TestConformance(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def options(cls, tmp_path_factory):
        need_transformers()
        assert len(SOURCE.splitlines()) <= 30
        site = tmp_path_factory.mktemp("site")
        (site / "my_decoder.py").write_text(SOURCE)
        (info := site / "mine-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
        (info / "entry_points.txt").write_text(
            "[evalharness.decoders]\nmine = my_decoder:MyDecoder"
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(site)
            yield ["--backend", "mine", "--model", CHAT_MODEL]
