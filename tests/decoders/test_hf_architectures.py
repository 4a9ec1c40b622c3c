"""The `hf` back end against transformers' `generate`, on a tiny model of each architecture."""

from dataclasses import replace

import pytest

from evalharness.generation.decoder import answer_all
from evalharness_decoders.hf import BATCHED
from tests.decoders.test_hf import decoder_for, requests_for, torch  # noqa: F401
from tests.decoders.tiny_models import build_architecture
from tests.generating import build_tokenizer

pytestmark = pytest.mark.slow

# Our loop crashes on these, or gives other answers in batches.
ALONE = [
    "deepseek_v32",
    "glm_moe_dsa",
    "llama4_text",
    "minimax",
    "openai-gpt",
    "recurrent_gemma",
    "rwkv",
    "t5",
]
AUTO_CLASSES = {"mistral3": "AutoModelForImageTextToText", "t5": "AutoModelForSeq2SeqLM"}


@pytest.mark.parametrize("architecture", [*sorted(BATCHED), *ALONE])
def test_greedy_answers_equal_generates(torch, tmp_path, caplog, architecture):  # noqa: F811
    auto_class = AUTO_CLASSES.get(architecture, "AutoModelForCausalLM")
    model = build_architecture(tmp_path, architecture, auto_class)
    # Beside some configs, transformers would read the tokenizer's file as their own kind.
    build_tokenizer().save_pretrained(apart := tmp_path / "tokenizer")
    decoder = decoder_for(tmp_path, vocabulary_mask=False, tokenizer=str(apart))
    requests = [replace(r, max_new_tokens=6 + 2 * r.index) for r in requests_for(decoder)]
    expected = {}
    for request in requests:
        ids = model.generate(
            input_ids=torch.tensor([request.token_ids]),
            attention_mask=torch.ones(1, len(request.token_ids), dtype=torch.long),
            max_new_tokens=request.max_new_tokens,
            do_sample=False,
        )[0, 1 if model.config.is_encoder_decoder else len(request.token_ids) :].tolist()
        expected[request.index] = decoder.tokenizer.answer_text(request, ids), len(ids)
    assert len({text[:8] for text, _ in expected.values()}) > 1, "the model ignores its prompt"

    for size in (1, 3, None):  # alone, with a row that joins late, and as the memory allows
        decoder.settings = replace(decoder.settings, batch_size=size)
        answers = answer_all(decoder, requests)
        assert {a.index: (a.text, a.completion_tokens) for a in answers} == expected
    assert ("one answer at a time" in caplog.text) == (architecture in ALONE)
    assert "Cannot estimate" not in caplog.text
