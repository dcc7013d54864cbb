"""Each loss against values worked out by hand."""

import math

import numpy as np
import pytest
import torch
from helpers import OneState, Run

from rairl_ray.losses.actor import saturation_loss
from rairl_ray.losses.critic import Span, join_steps, regularized_target, with_termination
from rairl_ray.losses.discriminator import interpolate_sides, likeness, logistic_loss
from rairl_ray.methods.iq_learn import iq_loss
from rairl_ray.networks.distributions import Actions, Gaussian
from rairl_ray.transitions import Transitions


def column(*values):
    return torch.tensor(values).float().reshape(1, -1, 1)


def test_the_logistic_loss_labels_the_expert_1_and_the_agent_0():
    # D is 3/4 on the expert's row, and 1/2 and 1/5 on the agent's.
    logit, actions = column(3, 1, 1 / 4).log(), Actions(column(0, 0, 0), discrete=False)
    expected = -math.log(3 / 4) - (math.log(1 / 2) + math.log(4 / 5)) / 2
    ended = column(1, 0, 1)
    assert logistic_loss(logit, actions, 1, ended, None).item() == pytest.approx(expected)
    # In the absorbing state D is 9/10.
    expected -= math.log(9 / 10) + math.log(1 / 10) / 2
    assert logistic_loss(logit, actions, 1, ended, column(9).log()).item() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("algo", "config", "t"),
    [("RAIRL", {}, math.log(1 / 2)), ("RAIRL", {"q": 2}, -1 / 2), ("GAIL", {}, 0)],
)
def test_a_whole_discriminator_step_has_d_equal_to_the_sigmoid_of_r_minus_t(algo, config, t):
    demos = {"observations": np.zeros((6, 1)), "actions": [1] * 5}
    pack = Run(OneState, algo=algo, demos=demos, reg_weight=1, **config).train(50).pack
    # A uniform policy, and the rewards 0 and 1 for the two actions.
    pack.state["actor.weights"].zero_()
    pack.state["reward.weights"].zero_()[0, -2] = 1
    low, high = (1 / (1 + math.exp(t - r)) for r in (0, 1))
    metrics = {name: value.item() for name, value in pack.learn(1).items()}
    assert metrics["discriminator_on_expert"] == pytest.approx(high)
    assert metrics["discriminator_on_agent"] == pytest.approx((low + high) / 2)
    expected = -math.log(high) - (math.log(1 - low) + math.log(1 - high)) / 2
    assert metrics["discriminator_loss"] == pytest.approx(expected)


def test_the_gradient_penalty_flattens_the_reward():
    pack = Run("Pendulum-v1", [{"gradient_penalty": 0}, {"gradient_penalty": 100}]).train(50).pack
    pack.learn(100)
    free, penalised = pack.learn(10)["discriminator_slope"]
    assert penalised < free / 3


def test_the_penalty_is_taken_between_an_expert_row_and_an_agent_row():
    between = interpolate_sides(column(0, 10, 4, 20, 99), column(0.25, 0.5))
    assert between.ravel().tolist() == [1, 15]


@pytest.mark.parametrize(
    ("rows", "continues", "expected"),
    [
        ([(0, 1, 1, 0), (1, 2, 2, 0), (2, 3, 4, 0)], (1, 1), (3, 3, 1 / 8, 3 / 4)),
        ([(0, 1, 1, 0), (1, 2, 2, 1), (1, 2, 2, 1)], (1, 0), (2, 2, 0, 1 / 2)),
        ([(0, 1, 1, 1)] * 3, (0, 0), (1, 1, 0, 0)),
        ([(0, 1, 1, 0)] * 3, (0, 0), (1, 1, 1 / 2, 0)),
    ],
    ids=["whole", "terminates", "terminates at once", "reset"],
)
def test_steps_are_joined_only_within_an_episode(rows, continues, expected):
    # Each row is an observation, its successor, a reward and whether it terminates.
    steps = [Transitions(*map(column, (s, after, 0, r, ended))) for s, after, r, ended in rows]
    span = join_steps(steps, [column(going).bool() for going in continues], torch.tensor(0.5))
    found = (span.joined.next_observations, span.joined.rewards, span.discount, span.passed)
    assert tuple(value.item() for value in found) == expected


def test_the_target_subtracts_omega_at_every_state_on_the_way():
    span = Span(Transitions(*map(column, (0, 0, 0, 3, 0))), column(0.25), column(0.5))
    assert regularized_target(span, column(10), column(2)).item() == 3 - 0.5 * 2 + 0.25 * (10 - 2)


def test_a_termination_earns_the_absorbing_reward_for_ever():
    rewards = with_termination(column(1, 1), column(0, 1), column(2), column(0.75))
    assert rewards.ravel().tolist() == [1, 7]


def test_likeness_falls_with_the_distance_to_the_nearest_ending():
    found = likeness(column(0, 1, 4, 8), column(0, 10), column(4))
    assert found.log().ravel().tolist() == pytest.approx([0, -1 / 4, -4, -1])


def test_the_saturation_penalty_counts_only_the_excess():
    policy = Gaussian.from_outputs(torch.tensor([[[2.0, -4.5, -1, 3]]]), (-3, 0))
    assert saturation_loss(policy).item() == 2**2 + 3**2


def test_the_saturation_penalty_is_added_to_the_actors_loss():
    pack = Run("Pendulum-v1", [{"saturation_penalty": 0}, {"saturation_penalty": 2}], "RAC")
    pack = pack.train(50).pack
    pack.state["actor.weights"].zero_()[:, -2] = 5.5
    free, penalised = pack.learn(1)["actor_loss"]
    assert penalised - free == pytest.approx(2 * 3**2, abs=1e-3)


def test_a_density_reward_moves_towards_the_demonstrated_actions():
    config = {"reward_model": "dbm", "density_weight": 100, "reward_lr": 0.01, "warm_start": False}
    run = Run("rairl/DenseBandit-v0", train_batch_size=512, **config).train(200)
    reward = run.own_reward()
    weights = reward.model.split(reward.weights)["density"]
    logits = reward.model.networks["density"](weights, torch.zeros(1, 1, 1))
    np.testing.assert_allclose(logits.softmax(-1).ravel(), [0.1, 0.2, 0.3, 0.4], atol=0.04)


def test_iq_learn_raises_the_experts_reward_and_lowers_the_agents_return():
    loss = iq_loss(column(2, 4, -1, 1), column(1, 1, 3, 3), 2, column(0.5))
    assert loss.item() == -3 + 2 + 0.5 * 22 / 4
