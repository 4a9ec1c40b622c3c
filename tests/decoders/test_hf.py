import json
from dataclasses import replace
from random import Random
from unittest.mock import Mock

import pytest

from evalharness.benchmarks.loading import load_benchmark
from evalharness.generation.answer import ModelSettings
from evalharness.generation.decoder import answer_all
from evalharness.generation.prompts import COMMON_STOPS
from evalharness.generation.request import Request, Sampling
from evalharness.support.errors import HarnessError
from evalharness_decoders.hf import TransformersDecoder
from tests.decoders.conformance import TOOL_TEMPLATE, Conformance, check_tool_round_trip
from tests.decoders.local_engine import LocalEngine
from tests.decoders.tiny_models import build_architecture, longrope
from tests.generating import (
    BASE_MODEL,
    CHAT_MODEL,
    build_model,
    codegen,
    need_transformers,
    raw_rows,
    samples_file,
)

TEXTS = ["def f(x):\n", "a\n", "import os, sys  # a longer prompt than the rest\n", "x = [1, 2,\n"]


@pytest.fixture(scope="module", autouse=True)
def torch():
    need_transformers()
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # more are slower on a busy machine
    yield torch
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return build_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def batches(torch):
    """The hidden states of each pass through a tiny Llama."""
    seen = []

    def record(module, arguments, output):
        if type(module).__name__ == "LlamaModel":
            seen.append(output.last_hidden_state)

    with torch.nn.modules.module.register_module_forward_hook(record):
        yield seen


def decoder_for(folder, **settings):
    return TransformersDecoder(ModelSettings(str(folder), **settings))


def requests_for(decoder, **fields):
    encode = decoder.tokenizer.encode
    return [
        Request("T", i, text, encode(text, False), max_new_tokens=12 + 3 * i, seed=i, **fields)
        for i, text in enumerate(TEXTS)
    ]


def texts(decoder, requests):
    return {answer.index: answer.text for answer in decoder.generate(requests)}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_starter_runs_in_batches_on_the_device(torch, tiny, batches, tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    # A GPU must be found unasked; where there is one, only the CPU has to be named.
    options = ["--engine-arg", "device_map=cpu"] if device == "cpu" else []
    options += ["--n-samples", 2, "--temperature", 0.8, "--max-new-tokens", 8, "--bs", 8]
    path = samples_file(codegen(tmp_path, "--model", tiny, "--backend", "hf", *options))
    assert len(raw_rows(path)) == 2 * len(load_benchmark("starter").tasks)
    assert {batch.device.type for batch in batches} == {device}
    assert max(len(batch) for batch in batches) == 8


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mistral", "bloom", "mamba"])
@pytest.mark.parametrize(("penalty", "size"), [(1.0, 4), (1.5, 4), (1.5, 2)])
def test_greedy_batches_equal_transformers_generate(torch, tmp_path, architecture, penalty, size):
    from transformers import AutoModelForCausalLM

    decoder = decoder_for(build_model(tmp_path, architecture), batch_size=size)
    requests = requests_for(decoder, sampling=Sampling(repetition_penalty=penalty))
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    for answer in decoder.generate(requests):
        request = requests[answer.index]
        alone = model.generate(
            torch.tensor([request.token_ids]),
            max_new_tokens=request.max_new_tokens,
            repetition_penalty=penalty,
        )[0].tolist()
        assert request.text + answer.text == decoder.tokenizer.decode(alone)
        assert answer.prompt_tokens + answer.completion_tokens == len(alone)


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(tiny):
    decoder = decoder_for(tiny)
    requests = requests_for(decoder, sampling=Sampling(temperature=1.0))
    together = texts(decoder, requests)
    assert texts(decoder_for(tiny, batch_size=1), requests) == together
    assert texts(decoder, [replace(r, seed=r.seed + 100) for r in requests]) != together


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0.001}, {"min_p": 1.0}])
def test_each_filter_at_its_narrowest_is_greedy(tiny, narrow):
    decoder = decoder_for(tiny)
    sampled = texts(decoder, requests_for(decoder, sampling=Sampling(temperature=2.0, **narrow)))
    assert sampled == texts(decoder, requests_for(decoder))


@pytest.mark.parametrize("top_p", [0.2, 0.6, 0.95, 1.0])
def test_tokens_are_drawn_as_often_as_transformers_would_draw_them(top_p):
    import torch
    from transformers import TopPLogitsWarper

    from evalharness_decoders.hf_sampling import draw

    logits, draws = torch.tensor([[0.0, 0.1, 0.02, 0.4, 0.0, 0.25, 0.07, 0.16, 0.0]]).log(), 20_000
    wanted = TopPLogitsWarper(top_p)(None, logits).softmax(dim=-1)[0]
    tokens = draw(logits.exp().expand(draws, -1), top_p, [Random(0)] * draws)
    shares = tokens.bincount(minlength=len(wanted)) / draws
    assert shares.tolist() == pytest.approx(wanted.tolist(), abs=0.012)
    assert (shares > 0).tolist() == (wanted > 0).tolist()


def test_the_checkpoints_sampling_defaults_do_not_apply(tiny, tmp_path):
    biased = build_model(tmp_path, do_sample=True, top_k=2, repetition_penalty=3.0)
    requests = requests_for(decoder_for(tiny), sampling=Sampling(temperature=1.0))
    assert texts(decoder_for(biased), requests) == texts(decoder_for(tiny), requests)


def test_the_checkpoints_end_tokens_do_apply(tmp_path):
    decoder = decoder_for(build_model(tmp_path, eos_token_id=list(range(100))))
    answers = decoder.generate(requests_for(decoder))
    assert {(a.text, a.finish_reason, a.completion_tokens) for a in answers} == {("", "stop", 1)}


def test_a_stopped_answer_comes_at_once_and_leaves_the_batch(tiny, batches):
    decoder = decoder_for(tiny)
    requests = requests_for(decoder)
    unstopped = texts(decoder, requests)
    longest = sorted(requests, key=lambda request: -len(unstopped[request.index]))
    stopped, other = longest[:2]
    start = unstopped[stopped.index][:3]
    batches.clear()
    answers = decoder.generate([replace(stopped, stops=(start[1:],)), other])
    first = next(answers)
    del batches[0]  # the pass that finds out what kind of cache the model has
    assert (first.index, first.text, first.finish_reason) == (stopped.index, start, "stop")
    assert len(batches) == first.completion_tokens
    assert [answer.text for answer in answers] == [unstopped[other.index]]
    assert [len(batch) for batch in batches[first.completion_tokens - 1 :][:2]] == [2, 1]


def test_similar_lengths_go_together_and_waiting_rows_fill_the_batch(tiny, batches):
    sizes = {1: 4, 50: 2, 2: 4, 51: 9, 9: 2}
    requests = [Request("T", n, token_ids=(7,) * n, max_new_tokens=new) for n, new in sizes.items()]
    answers = list(decoder_for(tiny, batch_size=2).generate(requests))
    assert [answer.index for answer in answers] == [50, 9, 2, 51, 1]
    assert [tuple(b.shape[:2]) for b in batches if b.shape[1] > 1] == [(2, 51), (1, 9), (1, 2)]


def test_a_long_answer_outgrows_the_caches_spare_room(torch, tmp_path):
    from transformers import AutoModelForCausalLM

    decoder = decoder_for(build_model(tmp_path, eos_token_id=0))
    decoder.tokenizer.pretrained.eos_token = "<unk>"
    request = replace(requests_for(decoder)[0], max_new_tokens=300)
    [answer] = decoder.generate([request])
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    alone = model.generate(torch.tensor([request.token_ids]), max_new_tokens=300)[0].tolist()
    assert answer.completion_tokens > 140
    assert request.text + answer.text == decoder.tokenizer.decode(alone)


def test_the_batch_shrinks_after_running_out_of_memory(torch, tiny):
    decoder = decoder_for(tiny)
    requests = requests_for(decoder, sampling=Sampling(temperature=1.0))
    expected = texts(decoder, requests)
    most = 1

    def allocate(module, arguments, output):
        if type(module).__name__ == "LlamaModel" and len(output.last_hidden_state) > most:
            torch.empty(1 << 60, dtype=torch.uint8)

    with torch.nn.modules.module.register_module_forward_hook(allocate):
        assert texts(decoder, requests) == expected
        most = 0
        with pytest.raises(HarnessError, match="even one answer"):
            texts(decoder, requests)


def test_the_batch_size_follows_the_free_memory(tiny, monkeypatch):
    from transformers import AutoModelForCausalLM

    from evalharness_decoders.hf_batch import fitting_batch_size

    model = AutoModelForCausalLM.from_pretrained(tiny)  # 512 bytes of cache per token
    monkeypatch.setattr("psutil.virtual_memory", lambda: Mock(total=1 << 40, available=10**7))
    assert [fitting_batch_size(model, tokens) for tokens in (10, 1000, 10**6)] == [64, 11, 1]


def test_a_failed_estimate_gives_a_safe_batch_size(tiny, caplog):
    from transformers import AutoModelForCausalLM

    from evalharness_decoders.hf_batch import fitting_batch_size

    model = AutoModelForCausalLM.from_pretrained(tiny)
    model.config = Mock(get_text_config=object)  # none of the usual names
    assert fitting_batch_size(model, 10) == 4
    assert "--bs" in caplog.text


@pytest.mark.parametrize("temperature", [0, 1.0])
def test_generate_gives_the_same_samples_as_our_loop(tmp_path, monkeypatch, caplog, temperature):
    folder = build_model(tmp_path, do_sample=True, top_k=2, num_beams=2, no_repeat_ngram_size=1)
    sampling = Sampling(temperature=temperature, repetition_penalty=1.2)
    requests = requests_for(decoder_for(folder), sampling=sampling, stops=("a", "Z", "("))
    requests[1] = replace(requests[1], max_new_tokens=1, first_tokens=(20,), stops=())
    requests[0] = replace(requests[0], first_tokens=(20, 21))
    batched = set(decoder_for(folder).generate(requests))
    assert {answer.finish_reason for answer in batched} == {"stop", "length"}
    assert "one answer at a time" not in caplog.text
    monkeypatch.setattr("evalharness_decoders.hf.BATCHED", ())
    assert set(decoder_for(folder).generate(requests)) == batched
    assert "one answer at a time" in caplog.text


def test_longrope_answers_do_not_depend_on_the_batch(torch, tmp_path):
    model = build_architecture(tmp_path, "phi3", **longrope(16, switch=24))
    decoder = decoder_for(tmp_path)
    requests = requests_for(decoder)  # they end before the switch, cross it, and start past it
    for answer in answer_all(decoder, requests):
        request = requests[answer.index]
        alone = model.generate(
            torch.tensor([request.token_ids]), max_new_tokens=request.max_new_tokens
        )
        assert request.text + answer.text == decoder.tokenizer.decode(alone[0].tolist())


@pytest.mark.slow
def test_copies_give_each_sample_once_and_the_same_as_one(tiny, tmp_path):
    job = ["--model", tiny, "--backend", "hf", "--n-samples", 3, "--temperature", 1]
    job += ["--max-new-tokens", 6, "--id-range", 0, 5]
    one, two = (samples_file(codegen(tmp_path / n, *job, "--dp", n)) for n in "12")
    assert len(raw_rows(two)) == 15
    assert raw_rows(two) == raw_rows(one)


def test_the_context_is_checked_before_the_weights_load(tmp_path):
    model = build_model(tmp_path / "model", context=20)
    (model / "model.safetensors").unlink()
    result = codegen(tmp_path, "--model", model, "--backend", "hf")
    assert result.exit_code == 2
    assert "context of 20" in result.stderr


def test_a_prompt_that_barely_fits_gets_the_room_that_is_left(tmp_path):
    tasks = list(load_benchmark("starter").tasks.values())[:2]
    context = max(len(task.prompt) for task in tasks) + 8
    model = build_model(tmp_path / "model", "gpt2", context)
    job = ["--model", model, "--backend", "hf", "--id-range", 0, 2]
    assert "it needs a longer context" in codegen(tmp_path / "stopped", *job).stderr
    result = codegen(tmp_path, *job, "--max-new-tokens", 768)
    answers = raw_rows(samples_file(result))
    assert max(row["prompt_tokens"] + row["completion_tokens"] for row in answers) == context
    assert "leaves fewer than 768" in result.stderr


@pytest.mark.parametrize(
    ("removed", "message"),
    [("*", "Cannot load"), ("tokenizer*", "tokenizer"), ("*.safetensors", "Cannot load")],
)
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_an_incomplete_checkpoint_is_bad_input(tmp_path, architecture, removed, message):
    model = build_model(tmp_path / "model", architecture)
    for file in model.glob(removed):
        file.unlink()
    result = codegen(tmp_path, "--model", model, "--backend", "hf")
    assert result.exit_code == 2
    assert message in result.stderr


def test_missing_weights_are_not_made_up(tmp_path):
    model = build_model(tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 3}))
    result = codegen(tmp_path, "--model", model, "--backend", "hf")
    assert result.exit_code == 2
    assert "lacks 9 of the model's weights" in result.stderr


def test_a_real_model_gives_evalpluss_answer(shared, tmp_path):
    recorded = shared / "samples/smollm2-135m-instruct.prompts-and-answers.jsonl"
    expected = next(
        row["answer"]
        for row in map(json.loads, recorded.read_text().splitlines())
        if row["task_id"] == "HumanEval/23"
    )
    job = ["--dataset", "humaneval", "--id-range", 23, 24, "--dtype", "float32"]
    result = codegen(tmp_path, "--model", CHAT_MODEL, "--backend", "hf", *job)
    assert "Protocol evalplus, by chat" in result.stderr
    assert [row["solution"] for row in raw_rows(samples_file(result))] == [expected]


@pytest.mark.parametrize(
    ("model", "options", "number"),
    [(BASE_MODEL, [], 23), (CHAT_MODEL, ["--force-base-prompt"], 25)],
)
@pytest.mark.slow
def test_a_real_models_direct_completion_ends_at_a_stop(shared, tmp_path, model, options, number):
    from transformers import pipeline

    job = ["--dataset", "humaneval", "--id-range", number, number + 1, "--dtype", "float32"]
    result = codegen(
        tmp_path, "--model", model, "--backend", "hf", *job, *options, "--protocol=evalplus"
    )
    [row] = raw_rows(samples_file(result))
    assert "by direct completion" in result.stderr

    humaneval = load_benchmark("humaneval")
    prompt = humaneval.tasks[row["task_id"]].prompt.strip() + "\n"
    unstopped = pipeline("text-generation", model, dtype="float32")
    [whole] = unstopped(prompt, do_sample=False, max_new_tokens=10)
    assert row["solution"].startswith(prompt)
    assert row["completion_tokens"] < 10
    assert whole["generated_text"].startswith(
        tuple(row["solution"] + stop for stop in COMMON_STOPS + humaneval.direct_stops)
    )


class TestConformance(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def options(cls):
        return ["--backend", "hf", "--model", CHAT_MODEL, "--dtype", "float32"]


@pytest.mark.slow
class TestTokensAndWeights(LocalEngine):
    backend = "hf"


def test_an_adapter_for_another_model_is_refused(tiny, tmp_path):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    deeper = AutoModelForCausalLM.from_pretrained(tiny, num_hidden_layers=3)
    get_peft_model(deeper, LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "a")
    for adapter, message in ((tmp_path / "a", "does not fit"), (tmp_path, "not a LoRA adapter")):
        result = codegen(tmp_path, "--model", tiny, "--backend", "hf", "--adapter", adapter)
        assert result.exit_code == 2
        assert message in result.stderr


def test_other_weights_in_the_same_folder_are_not_resumed(torch, tmp_path):
    from transformers import AutoModelForCausalLM

    folder = build_model(tmp_path / ("checkpoint-" * 20) / ("step-" * 20))
    job = ["--model", folder, "--backend", "hf", "--max-new-tokens", 2]
    assert samples_file(codegen(tmp_path, *job, "--id-range", 0, 1)).name.endswith(
        "step-_hf_temp_0.0.jsonl"
    )
    model = AutoModelForCausalLM.from_pretrained(folder)
    model.model.layers[1].self_attn.q_proj.weight.data += 0.001
    model.save_pretrained(folder)
    result = codegen(tmp_path, *job, "--id-range", 0, 1)
    assert samples_file(result).name.endswith("+run2_hf_temp_0.0.jsonl")
    assert 'weights was "fingerprint' in result.stderr


@pytest.mark.slow
def test_a_tool_call_makes_the_round_trip(tmp_path):
    model = ["--backend", "hf", "--model", CHAT_MODEL, "--dtype", "float32"]
    check_tool_round_trip(tmp_path, *model, "--chat-template", TOOL_TEMPLATE)
