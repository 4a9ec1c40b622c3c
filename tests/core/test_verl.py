"""The adapter under verl's own reward manager, whose workers are Ray actors."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

import numpy
import psutil
import pytest

from evalharness.support.capacity import default_workers
from tests.core.test_rewards import HALF_RIGHT, RIGHT, TESTS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("verl"), reason="needs verl: scripts/test-engines has it"),
]

REWARD_WORKERS = 2
SCRIPT = json.dumps({"inputs": ["1\n", "2\n"], "outputs": ["2\n", "4\n"]})
CALLS = json.dumps({"inputs": [[1], [2]], "outputs": [2, 4], "fn_name": "f"})
ROLLOUTS = [
    *[(RIGHT, "{not JSON", 0)] * 8,
    ("print(2 * int(input()))", SCRIPT, 1),
    ("print(2)", SCRIPT, 0),
    (RIGHT, CALLS, 1),
    (HALF_RIGHT, CALLS, 0),
    (RIGHT, numpy.array(TESTS), 1),
    (HALF_RIGHT, numpy.array(TESTS), 0),
]


def byte_tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer = Tokenizer(models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<end>", eos_token="<end>")


def batch_of(rollouts, tokenizer):
    from verl import DataProto
    from verl.utils.dataset.rl_dataset import collate_fn

    answers = [f"Here it is.\n```python\n{program}\n```" for program, _, _ in rollouts]
    tokens = tokenizer(answers, padding=True, return_tensors="pt")
    rows = [
        {
            "prompts": ids[:0],
            "responses": ids,
            "attention_mask": mask,
            "data_source": "taco",
            "reward_model": {"style": "rule", "ground_truth": tests},
            "extra_info": {"index": numpy.int64(7)},
        }
        for ids, mask, (_, tests, _) in zip(
            tokens["input_ids"], tokens["attention_mask"], rollouts, strict=True
        )
    ]
    return DataProto.from_single_dict(collate_fn(rows))


@pytest.fixture
def cluster():
    import ray

    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    yield
    ray.shutdown()


def test_verls_reward_manager(cluster, tmp_path):
    import hydra
    import ray
    import verl
    from verl.experimental.reward_loop import RewardLoopManager

    (tokenizer := byte_tokenizer()).save_pretrained(tmp_path)
    (tmp_path / "reward.py").write_text("from evalharness.rewards import compute_score\n")
    overrides = [
        f"actor_rollout_ref.model.path={tmp_path}",
        f"reward.num_workers={REWARD_WORKERS}",
        f"reward.custom_reward_function.path={tmp_path}/reward.py",
        "+reward.custom_reward_function.reward_kwargs.on_error=zero",
    ]
    configs = Path(verl.__file__).parent / "trainer" / "config"
    with hydra.initialize_config_dir(str(configs), version_base=None):
        manager = RewardLoopManager(hydra.compose("ppo_trainer", overrides))
    for rollouts in (ROLLOUTS, ROLLOUTS[::-1]):
        scores = manager.compute_rm_score(batch_of(rollouts, tokenizer)).batch["rm_scores"]
        assert scores.sum(dim=1).tolist() == [expected for *_, expected in rollouts]

    share = -(-default_workers() // REWARD_WORKERS)
    for actor in manager.reward_loop_workers:
        process = psutil.Process(ray.get(actor.__ray_call__.remote(lambda _: os.getpid())))
        judges = [child for child in process.children() if "judge.worker" in str(child.cmdline())]
        assert 1 <= len(judges) <= share
