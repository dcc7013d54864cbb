import numpy as np
import pytest
import torch

from rairl_ray import tabular
from rairl_ray.errors import InputError
from rairl_ray.regularizers import Cos, Exp, Shannon, Tsallis

REGULARIZERS = [Shannon(0.5), Tsallis(1.5, 2, 0.4), Tsallis(2), Tsallis(3), Exp(0.7), Cos(1.5)]
STATES, ACTIONS = 6, 4


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=0)


@pytest.fixture(params=range(3))
def case(request):
    rng = np.random.default_rng(request.param)
    mdp = tabular.FiniteMdp.random(STATES, ACTIONS, gamma=0.7, seed=request.param)
    support = rng.random((STATES, ACTIONS)) < (1.1, 0.6, 0.4)[request.param]
    support[np.arange(STATES), rng.integers(ACTIONS, size=STATES)] = True
    expert, other = torch.tensor(support * rng.uniform(0.05, 1, (2, STATES, ACTIONS)))
    expert, other = (p / p.sum(-1, keepdim=True) for p in (expert, other))
    return mdp, expert, other, torch.tensor(rng.normal(size=(STATES, ACTIONS)))


@pytest.mark.parametrize("omega", REGULARIZERS)
class TestExactStatements:
    def test_the_expert_is_optimal_under_its_reward(self, omega, case):
        mdp, expert, _, _ = case
        reward = tabular.irl_reward(expert, omega)
        solution = tabular.value_iteration(mdp, reward, omega)
        close(solution.policy, expert)
        close(solution.values, torch.zeros_like(mdp.initial))
        close(solution.q_values - solution.values[:, None], reward)

    def test_the_return_is_minus_the_discounted_divergence(self, omega, case):
        mdp, expert, policy, noise = case
        if not isinstance(omega, Shannon):
            policy = noise.softmax(-1)
        earned = tabular.regularized_return(mdp, tabular.irl_reward(expert, omega), policy, omega)
        slope = omega.gradient(expert).nan_to_num(neginf=0)
        bregman = omega.value(policy) - omega.value(expert) - (slope * (policy - expert)).sum(-1)
        close(omega.divergence(policy, expert), bregman)
        close(earned, -tabular.occupancy(mdp, policy).sum(-1) @ bregman)

    def test_shaping_keeps_the_optimal_policy(self, omega, case):
        mdp, _, _, reward = case
        potential = 3 * reward[:, 0]
        plain = tabular.value_iteration(mdp, reward, omega)
        shaped = tabular.value_iteration(mdp, tabular.shape_reward(mdp, reward, potential), omega)
        close(shaped.policy, plain.policy)
        close(shaped.values, plain.values - potential)

    def test_a_constant_reward_gives_the_uniform_policy(self, omega, case):
        mdp, expert, _, _ = case
        solution = tabular.value_iteration(mdp, torch.full_like(expert, 2.5), omega)
        close(solution.policy, torch.full_like(expert, 1 / ACTIONS))


def test_shannon_gives_log_probabilities_and_kl(case):
    _, expert, policy, _ = case
    close(tabular.irl_reward(expert, Shannon(2)), 2 * expert.log())
    kl = (torch.xlogy(policy, policy) - torch.xlogy(policy, expert)).sum(-1)
    close(Shannon(2).divergence(policy, expert), 2 * kl)


def test_one_state_by_hand():
    """The first action stays, and the second ends the episode."""
    mdp = tabular.FiniteMdp(torch.tensor([[[1.0], [0.0]]]), torch.ones(1), gamma=0.5)
    policy = torch.tensor([[0.5, 0.5]])
    close(tabular.occupancy(mdp, policy), torch.tensor([[2 / 3, 2 / 3]]))
    values = tabular.evaluate_policy(mdp, torch.tensor([[1.0, 3.0]]), policy, Tsallis(2)).values
    close(values, torch.tensor([(2 + 0.5) * 4 / 3]))


def test_improper_mdps_are_refused():
    with pytest.raises(InputError, match="probabilities"):
        tabular.FiniteMdp(torch.full((2, 1, 2), 0.8), torch.ones(2) / 2, 0.9)
    with pytest.raises(InputError, match="gamma"):
        tabular.FiniteMdp.random(2, 2, gamma=1)
