"""Real servers. scripts/test-engines installs them. test_vllm.py has vLLM's other routes."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.decoders.conformance import Conformance, check_tool_round_trip
from tests.decoders.gguf_writer import write_gguf
from tests.decoders.servers import running
from tests.decoders.test_vllm import served  # noqa: F401 (a fixture)
from tests.generating import CHAT_MODEL, codegen, raw_rows, samples_file

pytestmark = pytest.mark.slow


def need(is_there, what):
    if not is_there:
        pytest.skip(f"needs {what}: run scripts/test-engines")


@pytest.fixture(scope="module")
def transformers_serve(tmp_path_factory):
    need(find_spec("uvicorn"), "transformers[serving]")
    command = [Path(sys.prefix, "bin/transformers"), "serve", CHAT_MODEL, "--device", "cpu"]
    command += ["--host", "127.0.0.1", "--port", "{port}"]
    environment = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}
    with running(command, tmp_path_factory, "/health", environment) as url:
        yield ["--backend", "openai", "--base-url", f"{url}/v1", "--model", CHAT_MODEL]


class TestTransformersServe(Conformance):
    @pytest.fixture(scope="class", params=[[], ["--tokenizer", CHAT_MODEL]], ids=["chat", "text"])
    @classmethod
    def options(cls, transformers_serve, request):
        return [*transformers_serve, *request.param]


class TestVllmResponses(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def options(cls, served):  # noqa: F811
        return [*served, "--backend", "openai-responses", "--model", CHAT_MODEL]

    def test_a_tool_call_makes_the_round_trip(self, options, tmp_path):
        check_tool_round_trip(tmp_path, *options)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    need(shutil.which("llama-server") and find_spec("gguf"), "llama-server and gguf")
    model = write_gguf(CHAT_MODEL, tmp_path_factory.mktemp("gguf") / "model.gguf")
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", "{port}"]
    with running([*command, "-np", 4, "-c", 4096, "-t", 1], tmp_path_factory, "/health") as url:
        yield url


class TestLlamaServer(Conformance):
    @pytest.fixture(scope="class", params=[[], ["--tokenizer", CHAT_MODEL]], ids=["chat", "ids"])
    @classmethod
    def options(cls, llama, request):
        return ["--backend", "openai", "--base-url", f"{llama}/v1", "--model", "m", *request.param]


@pytest.fixture(scope="module")
def triton(llama, tmp_path_factory):
    python = Path(sys.prefix, "triton/bin/python")
    need(python.exists(), "nvidia-pytriton")
    command = [python, "-P", Path(__file__).with_name("triton_server.py"), "{port}", llama]
    environment = {**os.environ, "LD_LIBRARY_PATH": f"{sys.base_prefix}/lib"}
    with running(command, tmp_path_factory, "/v2/models/classifier/ready", environment) as url:
        yield ["--backend", "triton", "--base-url", url, "--tokenizer", CHAT_MODEL]


class TestTriton(Conformance):
    @pytest.fixture(scope="class", params=["ensemble", "echoing", "llm_api", "vllm"])
    @classmethod
    def options(cls, triton, request):
        return [*triton, "--model", request.param]


def test_an_ensemble_ends_at_the_tokenizers_end_id_unless_given_another(triton, tmp_path):
    def finish_reason(name, *options):
        job = ["--model", "ensemble", "--name", name, "--protocol", "reasoning", "--id-range", 0, 1]
        result = codegen(tmp_path, *triton, *job, "--max-new-tokens", 400, *options)
        return raw_rows(samples_file(result))[0]["finish_reason"]

    assert finish_reason("own") == "stop"
    assert finish_reason("other", "--extra-input", "end_id:7") == "length"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--model", "absent"], 2, "absent"),
        (["--model", "classifier"], 2, "Its inputs are: text_input"),
        (["--model", "ensemble", "--min-p", 0.1], 2, "does not take: min_p"),
        (["--model", "ensemble", "--tokenizer", ""], 2, "--tokenizer"),
        (["--model", "vllm", "--extra-input", "fail:true", "--max-retries", 0], 1, "engine broke"),
    ],
)
def test_tritons_failures_are_never_answers(triton, tmp_path, options, status, message):
    result = codegen(tmp_path, *triton, "--id-range", 0, 1, *options)
    assert result.exit_code == status
    assert message in result.stderr
    assert not list(tmp_path.rglob("*.jsonl"))


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    need(shutil.which("ollama"), "Ollama")
    from huggingface_hub import snapshot_download

    home = tmp_path_factory.mktemp("ollama")
    weights = snapshot_download(CHAT_MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    shutil.copytree(weights, home / "weights")
    (home / "Modelfile").write_text(f"FROM {home}/weights\n")
    environment = {**os.environ, "HOME": str(home), "OLLAMA_NO_CLOUD": "1"}
    command = ["env", "OLLAMA_HOST=127.0.0.1:{port}", "ollama", "serve"]
    with running(command, tmp_path_factory, "/api/version", environment) as url:
        create = ["ollama", "create", "smol", "--file", home / "Modelfile"]
        subprocess.run(create, env={**environment, "OLLAMA_HOST": url}, check=True)
        yield ["--backend", "ollama", "--base-url", url, "--model", "smol"]


class TestOllama(Conformance):
    @pytest.fixture(scope="class", params=[[], ["--tokenizer", CHAT_MODEL]], ids=["chat", "text"])
    @classmethod
    def options(cls, ollama, request):
        return [*ollama, *request.param]
