import numpy as np
import pytest
import torch

from rairl_ray import tabular
from rairl_ray.errors import InputError
from rairl_ray.regularizers import Cos, Exp, Shannon, Sin, Tsallis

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


@pytest.mark.parametrize("omega", [*REGULARIZERS, Sin(0.5)], ids=lambda one: type(one).__name__)
@pytest.mark.parametrize("seed", range(2))
def test_irl_on_features_recovers_the_weights_and_transfers(omega, seed):
    rng = np.random.default_rng(seed)
    mdp, other = (tabular.FiniteMdp.random(8, 3, 0.5, seed + n) for n in (0, 10))
    features, weights = (
        torch.tensor(rng.normal(0, 0.4, (8, 3, 3))),
        torch.tensor(rng.normal(size=3)),
    )
    expert = tabular.value_iteration(mdp, features @ weights, omega).policy
    fit = tabular.feature_irl(mdp, features, expert, omega)
    assert len(fit.unidentifiable) == 0 and fit.regret < 1e-8
    torch.testing.assert_close(fit.weights, weights, atol=1e-4, rtol=0)
    ours, true = (
        tabular.value_iteration(other, features @ w, omega) for w in (fit.weights, weights)
    )
    torch.testing.assert_close(ours.policy, true.policy, atol=1e-4, rtol=0)


def test_constants_and_shaping_are_unidentifiable(case):
    mdp, _, _, reward = case
    shaping = tabular.shape_reward(mdp, 0 * reward, reward[:, 0])
    features = torch.stack([reward, torch.ones_like(reward), shaping], -1)
    expert = tabular.value_iteration(mdp, features.sum(-1), Shannon()).policy
    fit = tabular.feature_irl(mdp, features, expert, Shannon())
    close(fit.weights, torch.tensor([1, 0, 0]).double())
    close(fit.unidentifiable.T @ fit.unidentifiable, torch.tensor([0, 1, 1]).double().diag())


@pytest.mark.parametrize("omega", [Shannon(0.5), Tsallis(2)], ids=["shannon", "tsallis"])
def test_an_expert_that_the_features_cannot_explain_has_its_features_matched(omega, case):
    mdp, expert, _, noise = case
    features = torch.stack([noise, noise.square()], -1)
    fit = tabular.feature_irl(mdp, features, expert, omega)
    best = tabular.value_iteration(mdp, features @ fit.weights, omega).policy
    gap = tabular.occupancy(mdp, best) - tabular.occupancy(mdp, expert)
    assert fit.regret > 0.01 and torch.einsum("sa,saf->f", gap, features).abs().max() < 1e-5
    with pytest.raises(InputError, match="Expected features"):
        tabular.feature_irl(mdp, noise, expert, omega)
