import os

import pytest

from evalharness.sandbox import mirror

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="needs root")


def test_the_root_follows_its_sources_and_shares_no_file_that_a_job_could_change(
    tmp_path, monkeypatch
):
    for name, path in (("HOME", "m"), ("ROOT", "m/root"), ("STAMPS", "m/stamps")):
        monkeypatch.setattr(mirror, name, tmp_path / path)
    (source := tmp_path / "lib").mkdir()
    for name, mode in (("plain", 0o644), ("open", 0o666), ("secret", 0o644), ("old", 0o644)):
        (source / name).write_text(name)
        (source / name).chmod(mode)
    inside = mirror.ROOT / source.relative_to("/")
    groups = mirror.mirror([str(source)], [str(source / "secret")])
    assert sorted(os.listdir(inside)) == ["old", "open", "plain"]
    assert (inside / "plain").samefile(source / "plain")
    assert not (inside / "open").samefile(source / "open")
    assert inside.stat().st_gid in {*groups} - {*mirror.mirror([], [])}
    assert inside.stat().st_mode & 0o007 == 0

    (source / "old").rename(source / "plain")
    mirror.mirror([str(source)], [str(source / "secret")])
    assert {path.read_text() for path in inside.iterdir()} == {"open", "old"}
