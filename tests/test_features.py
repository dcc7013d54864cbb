"""The scale of each column, the differences that are found, and folding them into a network."""

from functools import partial

import numpy as np
import pytest
import torch
from helpers import Follow, tiny

from rairl_ray import Trainer, load_policy, load_reward
from rairl_ray.networks.features import Features
from rairl_ray.networks.mlp import Mlp


def fitted(seed):
    """The expert keeps columns 1 and 4 together. Columns 2 and 3 always are, by physics."""
    rng = np.random.default_rng(seed)
    expert, random = rng.normal(size=(2, 300, 6)).astype(np.float32)
    expert[100:, 4] = expert[100:, 1] + 5
    for side in (expert, random):
        side[:, 3] = side[:, 2]
    return Features.fit(expert, random, differences=True), expert


@pytest.mark.parametrize("seed", range(5))
def test_only_what_the_expert_keeps_together_is_a_pair(seed):
    features, expert = fitted(seed)
    assert features.pairs.tolist() == [[4, 1]]
    gap = expert[:, 4] - expert[:, 1]
    np.testing.assert_allclose(
        features(expert)[:, -1], 3 * (gap - gap.mean()) / gap.std(), atol=0.01
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("more_inputs", [0, 2])
def test_a_folded_network_gives_the_same_from_the_columns_alone(seed, more_inputs):
    features, expert = fitted(seed)
    wide, narrow = (Mlp((size + more_inputs, 8, 3)) for size in (7, 6))
    weights, more = wide.initial_weights(np.random.default_rng(seed))[None], expert[:, :more_inputs]
    inputs = [
        torch.tensor(np.c_[way(expert), more])[None] for way in (features, features.standardizer)
    ]
    folded = features.fold(weights, 8)
    torch.testing.assert_close(narrow(folded, inputs[1]), wide(weights, inputs[0]))
    torch.testing.assert_close(features.fold(features.unfold(folded, 8), 8), folded)


def test_a_column_that_the_expert_holds_still_takes_its_scale_from_random_actions():
    expert, random = np.float32([[1e-4, 0], [-1e-4, 8]]), np.float32([[2, 1], [-2, 3]])
    scale = Features.fit(expert, random, differences=False).standardizer.scale
    assert scale.tolist() == pytest.approx([2, 4], abs=0.002)


def test_differences_let_a_clone_follow_targets_that_it_has_not_seen():
    train = partial(Trainer, "BC", Follow, demos=Follow().demos(3), cloning_steps=500)
    with_them, without = (train(difference_features=on).results for on in (True, False))
    assert with_them["eval_return"].item() > without["eval_return"].item() / 2


@pytest.mark.parametrize("algo", ["RAIRL", "AIRL", "IQLearn"])
def test_a_run_with_differences_is_saved_and_resumed_as_it_was(algo, tmp_path):
    trainer = Trainer(algo, Follow, demos=Follow().demos(3), **tiny(algo))
    trainer.train(100, progress=False)
    assert len(trainer.loop.pack.features.pairs) == 2
    path, demos = trainer.save(tmp_path), trainer.loop.demos
    batch = (demos.observations, demos.actions, demos.next_observations, False)
    (own,) = trainer.loop.method.own_rewards(trainer.loop.trained())
    np.testing.assert_array_equal(load_reward(path, discriminator=True)(*batch), own(*batch))
    np.testing.assert_array_equal(load_policy(path).act(batch[0]), trainer.policy.act(batch[0]))
    resumed = Trainer.load(path)
    ends = [one.train(100, progress=False)["eval_return"].iloc[-1] for one in (trainer, resumed)]
    assert ends[0] == ends[1]
