"""What a Gaussian clone fits, and how it holds the actor."""

import numpy as np
import pytest
import torch
from helpers import Counter, Run

from rairl_ray.methods import METHODS
from rairl_ray.networks.distributions import Gaussian
from rairl_ray.networks.policy import Policy

# In one state the expert acts in the middle of the box of ±2 and at its bound, in turns.
TURNS = {"observations": np.zeros((201, 1)), "actions": np.tile([[0.0], [2.0]], (100, 1))}
# The bound counts as 98% of the box.
MEAN_ACTION, MEAN_CODES_ACTION = 0.98, 2 * np.tanh(np.arctanh(0.98) / 2)
FITS = [(True, MEAN_ACTION), (False, MEAN_CODES_ACTION)]


@pytest.mark.parametrize(("squashed", "expected"), FITS)
def test_a_clone_takes_the_mean_of_the_actions_or_of_their_codes(squashed, expected):
    run = Run(Counter, demos=TURNS, squashed_cloning=squashed, cloning_steps=1000)
    clone = Policy(run.pack.clone_demos(adopt=False))
    assert clone.act([0]) == pytest.approx([expected], abs=0.04)


@pytest.mark.parametrize(("squashed", "expected"), FITS)
def test_the_actors_cloning_term_fits_the_same(squashed, expected):
    config = {"squashed_cloning": squashed, "cloning_weight": 1e4, "actor_lr": 3e-3}
    pack = Run(Counter, demos=TURNS, train_batch_size=512, **config).train(500).pack
    assert Policy(pack.policy("actor.weights")).act([0]) == pytest.approx([expected], abs=0.1)


def test_a_mean_that_is_saturated_on_the_wrong_side_is_pulled_back():
    outputs = torch.tensor([[20.0, 0.0]], requires_grad=True)
    loss = Gaussian.from_outputs(outputs, (-3, 0)).cloning_loss(
        torch.tensor([[-0.5]]).atanh(), True
    )
    loss.backward()
    assert (loss.item(), outputs.grad[0, 0].item()) == pytest.approx((2.25, 3))


@pytest.mark.parametrize("algo", ["BC", "RAIRL", "AIRL", "GAIL"])
def test_every_algorithm_fits_actions_from_500_transitions_on(algo):
    chosen = [
        METHODS[algo].resolve({}, False, count).flat()["squashed_cloning"] for count in (499, 500)
    ]
    assert chosen == [False, True]


@pytest.mark.parametrize(
    ("config", "expected"),
    [({"settling_updates": 0}, 2), ({"settling_updates": 250}, 0.5), ({"warm_start": False}, 0)],
)
def test_the_anchor_counts_the_gap_to_the_clone_and_fades(config, expected):
    def actor_loss(clone_action):
        pack = Run("Pendulum-v1", clone_anchor=8, **config).train(50).pack
        pack.state["actor.weights"].zero_()
        pack.state["clone"].zero_()
        pack.state["clone"][:, -2] = np.arctanh(clone_action)
        pack.updates = 999
        return pack.learn(1)["actor_loss"].item()

    assert actor_loss(0.5) - actor_loss(0) == pytest.approx(expected, abs=1e-4)


def test_the_anchor_stays_at_the_clone_while_the_actor_moves():
    run = Run("Pendulum-v1")
    clone = run.pack.clone_demos(adopt=True).weights
    state = run.train(100).pack.state
    assert torch.equal(state["clone"], clone)
    assert not torch.equal(state["actor.weights"], clone)


def test_a_warm_density_reward_starts_as_the_sparse_clones_t():
    config = {"reward_model": "dbm", "q": 2, "reg_weight": 1, "cloning_steps": 1000}
    run, states = Run("rairl/SparseBandit-v0", **config), np.zeros((4, 1))
    clone = Policy(run.pack.clone_demos(adopt=True)).probabilities(states[0])
    np.testing.assert_allclose(clone, [0, 0, 1 / 3, 2 / 3], atol=0.02)
    rewards = run.own_reward()(states, np.arange(4), states, False)
    # t = 2λp + constant.
    np.testing.assert_allclose(rewards - rewards[0], 2 * clone, atol=0.01)
