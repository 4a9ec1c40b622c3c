import sys
from configparser import ConfigParser
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from evalharness.support.errors import InputError
from evalharness_decoders import vllm


def test_the_extra_installs_on_every_python_and_leaves_out_versions_that_ignore_adapters():
    setup = ConfigParser()
    setup.read(Path(__file__).parents[2] / "setup.cfg")
    wanted = Requirement(setup["options.extras_require"]["vllm"].splitlines()[-1])
    assert "0.32.0" not in wanted.specifier
    assert not wanted.marker.evaluate({"python_version": "3.10"})
    assert wanted.marker.evaluate({"python_version": "3.11"})


def test_an_older_python_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr("evalharness.support.errors.sys", SimpleNamespace(version_info=(3, 10)))
    monkeypatch.setitem(sys.modules, "vllm", None)
    with pytest.raises(InputError, match="needs Python"):
        vllm.VllmDecoder.check_installed()
