import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from evalharness.benchmarks.download import PublishedFile
from evalharness.support.errors import HarnessError, InputError
from evalharness.support.files import remembered

CONTENT = b'{"task_id": "A/0"}\n'


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALHARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("EVALHARNESS_DATA", str(tmp_path / "data"))
    (tmp_path / "data").mkdir()
    (tmp_path / "A.jsonl.gz").write_bytes(gzip.compress(CONTENT))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{web.server_port}/A.jsonl.gz"
        yield PublishedFile(url, hashlib.sha256(CONTENT).hexdigest())
        web.shutdown()


def test_a_file_is_downloaded_once_with_progress(site, tmp_path, capsys):
    assert site.read() == CONTENT
    assert "A.jsonl.gz: 100%" in capsys.readouterr().err
    (tmp_path / "A.jsonl.gz").unlink()
    assert site.read() == CONTENT


def test_a_damaged_cached_file_is_downloaded_again(site, tmp_path):
    site.read()
    [cached] = (tmp_path / "cache").rglob("A.jsonl.gz")
    cached.write_bytes(cached.read_bytes()[:20])
    assert site.read() == CONTENT


def test_a_download_with_another_checksum_is_refused_and_not_kept(site, tmp_path):
    (tmp_path / "A.jsonl.gz").write_bytes(gzip.compress(b"other"))
    with pytest.raises(HarnessError, match="checksum"):
        site.read()
    assert not list(tmp_path.glob("cache/**/*.gz"))


def test_without_the_network_the_error_says_what_to_put_where(site, tmp_path):
    (tmp_path / "A.jsonl.gz").unlink()
    with pytest.raises(HarnessError) as error:
        site.read()
    assert site.url in str(error.value)
    assert str(tmp_path / "data") in str(error.value)


def test_the_users_copy_comes_first_zipped_or_not_and_is_checked(site, tmp_path):
    (tmp_path / "A.jsonl.gz").unlink()
    (tmp_path / "data/A.jsonl").write_bytes(CONTENT)
    assert site.read() == CONTENT
    (tmp_path / "data/A.jsonl.gz").write_bytes(gzip.compress(b"other"))
    with pytest.raises(InputError, match="another version"):
        site.read()


def test_what_is_remembered_is_worked_out_again_when_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALHARNESS_CACHE", str(tmp_path))
    numbers = iter(range(3))
    assert [remembered("n", key, lambda: [next(numbers)]) for key in "aab"] == [[0], [0], [1]]
    for file in (tmp_path / "remembered").iterdir():
        file.write_bytes(file.read_bytes()[:-1] + b"x")
    assert remembered("n", "a", lambda: [next(numbers)]) == [2]
