"""The same job on a real vLLM engine and a real vLLM server. scripts/test-engines runs these."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import MappingProxyType
from unittest.mock import Mock

import pytest
from huggingface_hub import snapshot_download

from evalharness.benchmarks.loading import load_benchmark
from evalharness.benchmarks.subset import Subset
from evalharness.generation.answer import ModelSettings
from evalharness.generation.plan import CodegenSettings
from evalharness.generation.prompts import COMMON_STOPS
from evalharness.generation.request import Request
from evalharness.generation.run import GenerationRun
from evalharness.generation.tokenizer import load_tokenizer
from evalharness.support.errors import InputError
from tests.core.test_model_kinds import solved_by_the_base_model
from tests.decoders.conformance import TOOL_TEMPLATE, Conformance, check_tool_round_trip
from tests.decoders.local_engine import LocalEngine, texts
from tests.decoders.servers import running
from tests.decoders.tiny_models import build_architecture, longrope
from tests.generating import BASE_MODEL, CHAT_MODEL, build_model, raw_rows
from tests.generating import codegen as in_process

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("vllm"), reason="needs vLLM: run scripts/test-engines"),
]
ENVIRONMENT = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    **os.environ,
}
OFFLINE = ["--backend", "vllm", "--engine-arg", "enforce_eager=true", "--enable-prefix-caching"]
STARTER = load_benchmark("starter")


def codegen(root, model, *options):
    """In a process of its own, which shows that the engine ends and keeps off standard output."""
    command = [sys.executable, "-m", "evalharness", "codegen", "--model", model, "--root", root]
    command += ["--dataset", "starter", "--id-range", "0", "4", "--max-new-tokens", "160", *options]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=900)


def samples_file(run):
    assert run.returncode == 0, run.stderr
    return Path(run.stdout.removesuffix("\n"))


@pytest.fixture(scope="module", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        yield


class TestOffline(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def options(cls):
        return [*OFFLINE, "--model", CHAT_MODEL]


class TestTokensAndWeights(LocalEngine):
    backend = "vllm"
    engine_args = MappingProxyType({"enforce_eager": True})


def tiny_decoder(folder, **settings):
    from evalharness_decoders.vllm import VllmDecoder

    arguments = {"enforce_eager": True}
    return VllmDecoder(ModelSettings(str(folder), engine_args=arguments, **settings))


def test_an_adapter_that_changes_nothing_is_refused_and_any_rank_fits(tmp_path):
    from peft import LoraConfig, get_peft_model
    from safetensors.torch import load_file, save_file

    for name, pattern in (("ranked", {"v_proj": 32}), ("misnamed", {})):
        model = build_architecture(tmp_path / "base", "llama", head_dim=64)
        config = LoraConfig(
            r=4, rank_pattern=pattern, target_modules=["q_proj", "v_proj"], init_lora_weights=False
        )
        get_peft_model(model, config).save_pretrained(tmp_path / name)
    file = tmp_path / "misnamed/adapter_model.safetensors"
    save_file({k.replace(".layers", ".text.layers"): v for k, v in load_file(file).items()}, file)

    ranked, misnamed = str(tmp_path / "ranked"), str(tmp_path / "misnamed")
    requests = [Request("T", 0, token_ids=tuple(range(10, 40)), max_new_tokens=12)]
    settings = {"later_adapters": (ranked, misnamed), "prefix_caching": True}
    with closing(tiny_decoder(tmp_path / "base", **settings)) as decoder:
        base = texts(decoder, requests)
        decoder.settings = replace(decoder.settings, adapter=ranked)
        assert texts(decoder, requests) != base
        decoder.settings = replace(decoder.settings, adapter=misnamed)
        with pytest.raises(InputError, match="changes nothing"):
            texts(decoder, requests)
        decoder.settings = replace(decoder.settings, adapter=None, extra_inputs={"logprobs": 99})
        with pytest.raises(InputError, match="refuses the request's settings"):
            texts(decoder, requests)


def test_a_longrope_answer_does_not_depend_on_longer_requests(tmp_path):
    import torch

    model = build_architecture(tmp_path, "phi3", hidden_size=128, **longrope(64, switch=128))
    short = Request("short", 0, token_ids=tuple(range(10, 40)), max_new_tokens=8)
    long = Request("long", 0, token_ids=tuple(range(10, 80)) * 2, max_new_tokens=8)
    with closing(tiny_decoder(tmp_path, dtype="float32", later_tokens=4000)) as decoder:
        answers = texts(decoder, [long, short])
        for request in (short, long):
            ids = model.generate(torch.tensor([request.token_ids]), max_new_tokens=8)[0].tolist()
            expected = decoder.tokenizer.answer_text(request, ids[len(request.token_ids) :])
            assert answers[request.task_id] == expected


def test_a_validation_error_at_the_start_is_bad_input(tmp_path, monkeypatch):
    from vllm.exceptions import VLLMValidationError

    monkeypatch.setattr("vllm.LLM", Mock(side_effect=VLLMValidationError("no such value")))
    with pytest.raises(InputError, match="no such value"):
        texts(tiny_decoder(build_model(tmp_path)), [Request("T", 0, token_ids=(7,))])


@pytest.mark.parametrize("converted", [False, True])
def test_a_mistral_checkpoint_keeps_its_chat_template_beside_mistral_common(tmp_path, converted):
    import mistral_common
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    tekken = Path(mistral_common.__file__).parent / "data/tekken_240911.json"
    shutil.copy(tekken, tmp_path / "tekken.json")
    config = {"model_type": "mistral", "transformers_version": "4.50.0"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "chat_template.jinja").write_text("[INST]{{ messages[0].content }}[/INST]")
    if converted:
        load_tokenizer(str(tmp_path)).pretrained.save_pretrained(tmp_path)
    tokenizer = load_tokenizer(str(tmp_path))
    assert tokenizer.chat_template.startswith("[INST]")
    assert tokenizer.stop_ids(["</s>"]) == {2}
    code = "def isOK(x):\n    return x['The'] > 1234\n"
    expected = Tekkenizer.from_file(tekken).encode(code, bos=False, eos=False)
    assert list(tokenizer.encode(code, templated=True)) == expected


def test_a_tool_call_makes_the_round_trip_offline(tmp_path):
    model = [*OFFLINE, "--model", CHAT_MODEL]
    check_tool_round_trip(tmp_path, *model, "--chat-template", TOOL_TEMPLATE)


def test_offline_direct_completions_stop_in_the_engine(tmp_path):
    run = codegen(tmp_path, BASE_MODEL, *OFFLINE, "--n-samples", "2", "--temperature", "1.2")
    answers = raw_rows(samples_file(run))
    assert "by direct completion" in run.stderr
    assert len(answers) == 8
    for row in answers:
        prompt = STARTER.tasks[row["task_id"]].prompt.strip() + "\n"
        assert row["solution"].startswith(prompt)
        completion = row["solution"].removeprefix(prompt)
        assert not any(stop in completion for stop in COMMON_STOPS + STARTER.direct_stops)
    stopped = [row for row in answers if row["finish_reason"] == "stop"]
    assert stopped
    assert all(row["completion_tokens"] < 160 for row in stopped)
    assert len({row["solution"] for row in answers}) > 4


def test_two_engines_give_each_sample_once(tmp_path):
    options = ["--dp", "2", "--n-samples", "3", "--temperature", "1", "--max-new-tokens", "8"]
    answers = raw_rows(samples_file(codegen(tmp_path, CHAT_MODEL, *OFFLINE, *options)))
    keys = [(f"Starter/{task}", index) for task in range(4) for index in range(3)]
    assert [(row["task_id"], row["index"]) for row in answers] == keys


@pytest.mark.parametrize(
    ("option", "value"), [("--extra-input", "no_such:1"), ("--engine-arg", "no_such=1")]
)
def test_offline_refuses_what_vllm_does_not_know(tmp_path, option, value):
    run = codegen(tmp_path, CHAT_MODEL, *OFFLINE, option, value)
    assert run.returncode == 2, run.stderr
    assert "no_such" in run.stderr
    assert "Traceback" not in run.stderr


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", CHAT_MODEL]
    command += ["--host", "127.0.0.1", "--port", "{port}", "--max-model-len", "2048"]
    # With this default in force, every sample of a task would be the same.
    command += ["--enforce-eager", "--override-generation-config", '{"top_k": 1}']
    command += ["--chat-template", TOOL_TEMPLATE, "--enable-auto-tool-choice"]
    command += ["--tool-call-parser", "hermes"]
    with running(command, tmp_path_factory, "/health", ENVIRONMENT) as url:
        yield ["--backend", "openai", "--base-url", f"{url}/v1"]


class TestServedChat(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def options(cls, served):
        return [*served, "--model", CHAT_MODEL]


class TestServedWithTokenizer(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def options(cls, served):
        return [*served, "--model", CHAT_MODEL, "--tokenizer", CHAT_MODEL]


@pytest.mark.parametrize("own", [[], ["--tokenizer", CHAT_MODEL, "--chat-template", TOOL_TEMPLATE]])
def test_a_tool_call_makes_the_round_trip_served(tmp_path, served, own):
    check_tool_round_trip(tmp_path, *served, "--model", CHAT_MODEL, *own)


def test_offline_and_served_get_the_same_prompt_ids(shared, served):
    """By each engine's own account of what it was given."""
    seen = {"vllm": set(), "openai": set()}

    def run(backend, spy, **settings):
        model = ModelSettings(CHAT_MODEL, **settings)
        chosen = CodegenSettings(backend, model, subset=Subset(id_range=(20, 36)), max_new_tokens=2)
        job = GenerationRun(load_benchmark("humaneval"), chosen)
        with closing(job.make_decoder()) as decoder:
            spy(decoder)
            return len(list(decoder.generate(job.requests(job.keys))))

    def spy_offline(decoder):
        decoder._start_engine(2048)
        step = decoder._llm.llm_engine.step

        def watched():
            outputs = step()
            seen["vllm"].update(tuple(output.prompt_token_ids) for output in outputs)
            return outputs

        decoder._llm.llm_engine.step = watched

    def spy_served(decoder):
        complete = decoder._complete

        def watched(request):
            completion = complete(request)
            seen["openai"].add(tuple(completion["choices"][0]["prompt_token_ids"]))
            return completion

        decoder._complete = watched

    assert run("vllm", spy_offline, engine_args={"enforce_eager": True}) == 16
    echo = {"return_token_ids": True}
    run("openai", spy_served, base_url=served[-1], tokenizer=CHAT_MODEL, extra_inputs=echo)
    assert len(seen["vllm"]) == 16
    assert seen["openai"] == seen["vllm"]


def test_served_sampling_overrides_the_servers_defaults(tmp_path, served):
    options = ["--n-samples", "4", "--temperature", "1.5", "--max-new-tokens", "12"]
    run = codegen(tmp_path, CHAT_MODEL, *served, *options, "--id-range", "0", "1")
    assert len({row["solution"] for row in raw_rows(samples_file(run))}) == 4


def test_served_unknown_model(tmp_path, served):
    run = codegen(tmp_path, "no-such-model", *served)
    assert run.returncode == 2
    assert "no-such-model" in run.stderr


def test_a_base_model_solves_easy_tasks_offline(shared, tmp_path):
    assert solved_by_the_base_model(tmp_path, "--backend", "vllm") >= 3


def test_a_base_model_solves_easy_tasks_served(shared, tmp_path, tmp_path_factory):
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", BASE_MODEL]
    command += ["--host", "127.0.0.1", "--port", "{port}", "--max-model-len", "2048"]
    with running([*command, "--enforce-eager"], tmp_path_factory, "/health", ENVIRONMENT) as url:
        job = ["--base-url", f"{url}/v1"]
        assert "--tokenizer" in in_process(tmp_path, *job, "--model", BASE_MODEL).stderr
        assert solved_by_the_base_model(tmp_path, *job, "--tokenizer", BASE_MODEL) >= 3


def test_the_reasoning_limit_is_cut_to_a_real_servers_context(tmp_path, served):
    job = [*served, "--model", CHAT_MODEL, "--protocol", "reasoning", "--limit", 1]
    result = in_process(tmp_path, *job)
    assert "cut to fit" in result.stderr
    assert raw_rows(Path(result.stdout.strip()))[0]["solution"]


def test_the_reasoning_limit_is_cut_to_the_engines_memory(tmp_path):
    original = snapshot_download(CHAT_MODEL, allow_patterns=["*.json", "model.safetensors"])
    model = shutil.copytree(original, tmp_path / "model")
    longer = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps({**longer, "max_position_embeddings": 1 << 17}))
    job = [*OFFLINE, "--model", model, "--protocol", "reasoning", "--greedy", "--limit", 1]
    job += ["--max-new-tokens", 100_000]
    command = [sys.executable, "-m", "evalharness", "codegen", "--dataset", "starter", *job]
    done = subprocess.run(
        [*map(str, command), "--root", tmp_path], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert (done.returncode, "cut to fit" in done.stderr) == (0, True), done.stderr
