"""What a Gaussian clone fits, and how it holds the actor."""

import numpy as np
import pytest
import torch
from helpers import Counter, Run, Slide

from rairl_ray import Trainer
from rairl_ray.networks.distributions import Gaussian
from rairl_ray.networks.policy import Policy
from rairl_ray.steps.cloning import shrink_inputs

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
    config = {
        "squashed_cloning": squashed,
        "cloning_weight": 1e4,
        "clone_anchor": 0,
        "actor_lr": 3e-3,
    }
    pack = Run(Counter, demos=TURNS, train_batch_size=512, **config).train(500).pack
    assert Policy(pack.policy("actor.weights")).act([0]) == pytest.approx([expected], abs=0.1)


def test_a_mean_that_is_saturated_on_the_wrong_side_is_pulled_back():
    outputs = torch.tensor([[20.0, 0.0]], requires_grad=True)
    loss = Gaussian.from_outputs(outputs, (-3, 0)).cloning_loss(
        torch.tensor([[-0.5]]).atanh(), True
    )
    loss.backward()
    assert (loss.item(), outputs.grad[0, 0].item()) == pytest.approx((2.25, 3))


def test_the_lasso_shrinks_each_inputs_weights_as_one():
    matrix = torch.tensor([[3.0, 4], [0.3, -0.4], [0, 0]])
    shrink_inputs(matrix, 1)
    assert matrix.ravel().tolist() == pytest.approx([2.4, 3.2, 0, 0, 0, 0])


def test_a_clone_drops_inputs_that_only_tell_its_rows_apart():
    rng = np.random.default_rng(0)
    seen, unseen = rng.normal(size=(2, 30, 20))
    demos = {"observations": seen, "next_observations": seen, "actions": np.tanh(seen[:, :1])}

    def error(**config):
        box = {"low": -1, "high": 1}
        clone = Trainer("BC", demos=demos, action_space=box, cloning_steps=1000, **config).policy
        return np.abs(clone.act(unseen) - np.tanh(unseen[:, :1])).mean()

    assert error() < error(cloning_sparsity=0) / 3


@pytest.mark.parametrize("hover", [0, 0.5])
def test_an_expert_that_barely_moves_is_still_cloned(hover):
    states = np.random.default_rng(0).normal(0, 0.01, (200, 1))
    demos = {"observations": states, "next_observations": states, "actions": hover - states / 2}
    clone = Trainer("BC", Slide, demos=demos, demo_check_dynamics=False, cloning_steps=500).policy
    assert clone.act([[-0.01], [0.01]]).ravel() - hover == pytest.approx([0.005, -0.005], abs=5e-4)


# Pendulum's set has 5,000 rows.
@pytest.mark.parametrize(
    ("config", "weight"),
    [({}, 8 * 2000 / 4000), ({"demo_subsample": 10}, 8 * 500 / 4000), ({"warm_start": False}, 0)],
)
def test_the_anchor_weighs_the_gap_to_the_clone_by_its_share_of_the_rows(config, weight):
    def actor_loss(clone_action):
        pack = Run("Pendulum-v1", clone_anchor=8, **config).train(50).pack
        pack.state["actor.weights"].zero_()
        pack.state["clone"].zero_()
        pack.state["clone"][:, -2] = np.arctanh(clone_action)
        pack.updates = 2999
        return pack.learn(1)["actor_loss"].item()

    assert actor_loss(0.5) - actor_loss(0) == pytest.approx(weight * 0.5**2, abs=1e-4)


def test_a_discrete_actor_settles_between_its_critics_and_its_clone():
    # β stays at λ, so the best policy is the geometric mean of the greedy one and the clone.
    config = {"clone_anchor": 10**7 / 2000, "reg_weight": 1, "cloning_weight": 0}
    run = Run("rairl/DenseBandit-v0", critic_lr=1e-12, actor_lr=0.05, **config).train(50)
    pack, values, clone = run.pack, torch.tensor([2.0, 0, 0, 1]), torch.tensor([1, 2, 3, 4]) / 10
    pack.state["critics.weights"].zero_().view(2, -1)[:, -4:] = values
    pack.state["clone"].zero_()[:, -4:] = clone.log()
    pack.updates = 10**7
    pack.learn(300, ["actor_critic"])
    found = Policy(pack.policy("actor.weights")).probabilities([0])
    np.testing.assert_allclose(found, ((values + clone.log()) / 2).softmax(0), atol=0.01)


def test_the_anchor_stays_at_the_clone_while_the_actor_moves():
    run = Run("Pendulum-v1")
    run.pack.clone_demos(adopt=True)
    clone = run.pack.state["clone"].clone()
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
