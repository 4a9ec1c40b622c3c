"""Every built-in benchmark, from a loopback Hub that has the real layout, and then offline."""

import gzip
import hashlib
import io
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest
from pyarrow import parquet

from evalharness.benchmarks.loading import load_benchmark
from evalharness.benchmarks.rows import file_rows
from evalharness.support import plugins
from evalharness_datasets.livecodebench import SIZES

SPLIT = "-00000-of-00001.parquet"
# Each path on the Hub, and the shared file that holds its rows.
LAYOUT = {
    rf"openai/openai_humaneval/openai_humaneval/test{SPLIT}": "HumanEval.jsonl.gz",
    rf"google-research-datasets/mbpp/full/(prompt|test){SPLIT}": "mbpp.jsonl",
    rf"bigcode/bigcodebench/data/v0.1.4{SPLIT}": "BigCodeBench.jsonl.gz",
    rf"bigcode/bigcodebench-hard/data/v0.1.4{SPLIT}": "BigCodeBench-Hard.json.gz",
    rf"bigcode/humanevalpack/(\w+)/test{SPLIT}": r"humanevalpack/\1.jsonl.gz",
    rf"nuprl/MultiPL-E/([\w-]+)/test{SPLIT}": r"multipl-e/\1.jsonl.gz",
    rf"nuprl/CanItEdit/data/test{SPLIT}": "canitedit/test.jsonl.gz",
    rf"princeton-nlp/SWE-bench_Lite/data/test{SPLIT}": "swe-bench/lite.jsonl.gz",
    rf"princeton-nlp/SWE-bench_Verified/data/test{SPLIT}": "swe-bench/verified.jsonl.gz",
    r"cruxeval-org/cruxeval/test.jsonl": "cruxeval.jsonl",
    r"loubnabnl/humaneval_infilling/data/(.*)": r"humaneval-infilling/\1.gz",
    r"livecodebench/code_generation_lite/test(\d?).jsonl": "livecodebench/test.jsonl.gz",
}
NAMES = [
    name.replace("LANG", "js")
    for name in plugins.installed(plugins.BENCHMARKS)
    if name not in ("humaneval", "mbpp", "starter", "enamel", "evalperf")
    and not name.startswith("aider")  # these need files that are not on the Hub
]
COUNT = """
import json, sys
from evalharness import load_benchmark
loaded = [load_benchmark(name) for name in sys.argv[1:]]
print(json.dumps([[len(each.tasks), each.absent_tasks] for each in loaded]))
"""


def content_of(path, folder):
    pattern = next(pattern for pattern in LAYOUT if re.fullmatch(pattern, path))
    found = re.fullmatch(pattern, path)
    rows = list(file_rows(folder / found.expand(LAYOUT[pattern])))
    if path.startswith("livecodebench"):
        number = int(found[1] or 1)
        rows = rows[SIZES[number - 1] : SIZES[number]]
    elif "/full/" in path:
        rows = rows[:10] if found[1] == "prompt" else rows[10:510]
    if not path.endswith(".parquet"):
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    parquet.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def hub(shared, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked = re.fullmatch(r"/datasets/(.*)/resolve/([0-9a-f]{40})/(.*)", self.path)
            if not asked:
                return self.send_error(404)
            path = f"{asked[1]}/{asked[3]}"
            if path not in server.sent:
                server.sent[path] = content_of(path, shared / "benchmarks")
            content = server.sent[path]
            self.send_response(200)
            self.send_header("X-Repo-Commit", asked[2])
            self.send_header("ETag", hashlib.sha256(content).hexdigest()[:40])
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content) if self.command == "GET" else None

        do_GET = do_HEAD

        def log_message(self, *arguments):
            pass

    def python(*arguments, **more):
        environment = {k: v for k, v in os.environ.items() if k != "EVALHARNESS_DATA"}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
            "EVALHARNESS_CACHE": str(tmp_path / "cache"),
        }
        return subprocess.check_output(
            [sys.executable, *arguments], env=environment | more, text=True
        )

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.sent, server.python = {}, python
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_every_benchmark_loads_whole_and_then_offline(hub):
    counts = json.loads(hub.python("-c", COUNT, *NAMES))
    # The shared copies of SWE-bench lack a few rows.
    absent = {"swe-bench-lite": 6, "swe-bench-verified": 10}
    assert counts == [[len(load_benchmark(name).tasks), absent.get(name, 0)] for name in NAMES]
    hub.sent.clear()
    listed = hub.python("-m", "evalharness", "benchmarks", HF_HUB_OFFLINE="1")
    for name, (count, _) in zip(NAMES, counts, strict=True):
        assert name.endswith("-js") or f"{name}: {count} tasks" in listed
    families = [name for name in NAMES if name.endswith("-js")]
    assert hub.python("-c", COUNT, *families, HF_HUB_OFFLINE="1")
    assert not hub.sent


@pytest.mark.parametrize(
    ("choice", "files"),
    [
        (["livecodebench", "--limit", "1"], ["test.jsonl"]),
        (["livecodebench", "--start-date", "2025-02-01"], ["test6.jsonl"]),
        (["livecodebench-v5-only"], ["test5.jsonl"]),
    ],
)
def test_only_the_files_that_a_run_needs_are_fetched(hub, choice, files):
    hub.python("-m", "evalharness", "prompt", "--model=m", "--backend=openai", "--dataset", *choice)
    assert [path.rpartition("/")[2] for path in hub.sent] == files


@pytest.mark.parametrize(
    ("name", "file", "absent"),
    [
        ("humaneval-original", "HumanEval.jsonl.gz", 144),
        ("mbpp-original", "mbpp.jsonl", 490),
        ("multiple-mbpp-go", "multipl-e/mbpp-go.jsonl.gz", 354),
        ("humanevalfix-js", "humanevalpack/js.jsonl.gz", 144),
    ],
)
def test_a_short_file_lacks_tasks(shared, tmp_path, monkeypatch, name, file, absent):
    rows = list(file_rows(shared / "benchmarks" / file))[:20]
    short = tmp_path / (file.removesuffix(".gz") + ".gz")
    short.parent.mkdir(exist_ok=True)
    short.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    monkeypatch.setenv("EVALHARNESS_DATA", str(tmp_path))
    assert load_benchmark(name).absent_tasks == absent
