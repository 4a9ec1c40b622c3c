import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from evalharness.languages.language import find_language
from tests.conftest import need_toolchain
from tests.languages.programs import PROGRAMS
from tests.sandbox.conftest import ROOT


@pytest.fixture(params=PROGRAMS)
def language(request):
    need_toolchain(request.param)
    return request.param


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """One for all levels and all of pytest's workers, since Go's takes half a minute to fill."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "languages"
    for each in (folder, folder / "toolchains"):
        each.mkdir(exist_ok=True)
        each.chmod(0o777)
    return folder


@pytest.fixture
def as_ordinary_user(language, cache):
    """Calls a function of scenarios.py."""
    tools = find_language(language).tools
    settings = [f"EVALHARNESS_CACHE={cache}", *(f"{tool.setting}={tool.path}" for tool in tools)]
    launcher = []
    if os.getuid() == 0:
        opened = [cache, *(Path(tool.path).parents[1] for tool in tools)]
        launcher = [sys.executable, ROOT / "scripts/unprivileged.py"]
        launcher += [word for path in opened for word in ("--open", path)]

    def call(function, **arguments):
        script = [sys.executable, Path(__file__).with_name("scenarios.py"), function]
        command = [*launcher, "/usr/bin/env", *settings, *script]
        given = json.dumps({"language": language, **arguments}).encode()
        return json.loads(subprocess.check_output(command, input=given, timeout=600))

    return call
