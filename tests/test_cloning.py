"""What a Gaussian clone fits, and how it holds the actor."""

import numpy as np
import pytest
import torch
from helpers import Counter, Trainer

from rairl_ray.learning.distributions import Gaussian
from rairl_ray.learning.policy import Policy
from rairl_ray.settings import METHODS

# In one state the expert acts in the middle of the box of ±2 and at its bound, in turns.
TURNS = {"observations": np.zeros((201, 1)), "actions": np.tile([[0.0], [2.0]], (100, 1))}
# The bound counts as 98% of the box.
MEAN_ACTION, MEAN_CODES_ACTION = 0.98, 2 * np.tanh(np.arctanh(0.98) / 2)
FITS = [(True, MEAN_ACTION), (False, MEAN_CODES_ACTION)]


@pytest.mark.parametrize(("squashed", "expected"), FITS)
def test_a_clone_takes_the_mean_of_the_actions_or_of_their_codes(squashed, expected):
    trainer = Trainer(Counter, demos=TURNS, squashed_cloning=squashed, cloning_steps=1000)
    clone = Policy(trainer.pack.clone_demos(adopt=False))
    assert clone.act([0]) == pytest.approx([expected], abs=0.04)


@pytest.mark.parametrize(("squashed", "expected"), FITS)
def test_the_actors_cloning_term_fits_the_same(squashed, expected):
    config = {"squashed_cloning": squashed, "cloning_weight": 1e4, "actor_lr": 3e-3}
    pack = Trainer(Counter, demos=TURNS, train_batch_size=512, **config).train(500).pack
    assert Policy(pack.policy()).act([0]) == pytest.approx([expected], abs=0.1)


def test_a_mean_that_is_saturated_on_the_wrong_side_is_pulled_back():
    outputs = torch.tensor([[20.0, 0.0]], requires_grad=True)
    loss = Gaussian.from_outputs(outputs).cloning_loss(torch.tensor([[-0.5]]).atanh(), True)
    loss.backward()
    assert (loss.item(), outputs.grad[0, 0].item()) == pytest.approx((2.25, 3))


@pytest.mark.parametrize("algo", ["BC", "RAIRL", "AIRL", "GAIL"])
def test_every_algorithm_fits_actions_from_500_transitions_on(algo):
    chosen = [METHODS[algo].resolve({}, False, count).squashed_cloning for count in (499, 500)]
    assert chosen == [False, True]


@pytest.mark.parametrize(
    ("config", "expected"),
    [({"settling_updates": 0}, 2), ({"settling_updates": 250}, 0.5), ({"warm_start": False}, 0)],
)
def test_the_anchor_counts_the_gap_to_the_clone_and_fades(config, expected):
    def actor_loss(clone_action):
        pack = Trainer("Pendulum-v1", clone_anchor=8, **config).train(50).pack
        pack.state.actor.weights.zero_()
        pack.state.clone.zero_()
        pack.state.clone[:, -2] = np.arctanh(clone_action)
        pack.state.step.fill_(999)
        return pack.learn(1)["actor_loss"].item()

    assert actor_loss(0.5) - actor_loss(0) == pytest.approx(expected, abs=1e-4)


def test_the_anchor_stays_at_the_clone_while_the_actor_moves():
    trainer = Trainer("Pendulum-v1")
    clone = trainer.pack.clone_demos(adopt=True).weights
    state = trainer.train(100).pack.state
    assert torch.equal(state.clone, clone)
    assert not torch.equal(state.actor.weights, clone)
