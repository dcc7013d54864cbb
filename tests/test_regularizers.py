import itertools
import math

import numpy as np
import pytest
import torch
from scipy import integrate, optimize, stats

from rairl_ray.errors import InputError
from rairl_ray.regularizers import Cos, Exp, GaussianTsallis, Regularizer, Shannon, Sin, Tsallis


class Gini(Regularizer):
    def phi(self, x):
        return 1 - x


class Log(Regularizer):
    def phi(self, x):
        return -x.log()


CONVEX = [
    Shannon(0.7),
    Tsallis(1.5, 2, 0.3),
    Tsallis(2),
    Tsallis(3, 1, 2),
    Exp(0.5),
    Cos(2),
    Log(1),
]


def tensor(*values):
    return torch.tensor(values, dtype=torch.float64)


def random_values(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


@pytest.mark.parametrize(
    ("omega", "expected"),
    [
        (Shannon(2), -2 * math.log(2)),
        (Tsallis(2, k=3), -1.5),
        (Exp(), math.sqrt(math.e) - math.e),
        (Cos(), -math.sqrt(0.5)),
        (Sin(), math.sqrt(0.5) - 1),
    ],
)
def test_value_of_a_fair_coin_with_an_unused_third_side(omega, expected):
    assert omega.value(tensor(0.5, 0.5, 0)).item() == pytest.approx(expected)


@pytest.mark.parametrize("omega", [*CONVEX, Sin()])
def test_gradient_matches_finite_differences(omega):
    p, step = random_values(0, 5).softmax(-1), 1e-6 * torch.eye(5, dtype=torch.float64)
    expected = (omega.value(p + step) - omega.value(p - step)) / 2e-6
    torch.testing.assert_close(omega.gradient(p), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("omega", CONVEX)
@pytest.mark.parametrize("seed", range(3))
def test_greedy_agrees_with_a_general_solver(omega, seed):
    values = random_values(seed, 5)
    found = optimize.minimize(
        lambda p: omega.value(torch.tensor(p)).item() - p @ values.numpy(),
        np.full(5, 0.2),
        method="SLSQP",
        bounds=[(1e-12, 1)] * 5,
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-14,
    )
    np.testing.assert_allclose(omega.greedy(values), found.x, atol=1e-5)
    assert omega.conjugate(values).item() == pytest.approx(-found.fun, abs=1e-8)


@pytest.mark.parametrize("omega", [Tsallis(2, weight=0.5), Gini(0.5)])
def test_q_of_two_is_sparsemax(omega):
    greedy = omega.greedy(tensor(1.0, 0.6, -1.0, 0.2))
    torch.testing.assert_close(greedy, tensor(0.7, 0.3, 0, 0))
    assert greedy[2] == greedy[3] == 0


@pytest.mark.parametrize("omega", [Tsallis(1.5), Exp(), Cos(), Sin()])
def test_sparse_regularizers_give_exact_zeros(omega):
    assert omega.greedy(tensor(5, 5, -5))[2] == 0


@pytest.mark.parametrize("seed", range(8))
def test_sin_is_at_least_as_good_as_a_brute_force_search(seed):
    grid = [(a, b, 200 - a - b) for a, b in itertools.product(range(201), repeat=2) if a + b <= 200]
    grid, omega, values = tensor(*grid) / 200, Sin(), 0.6 * random_values(seed, 3)
    objective = grid @ values - omega.value(grid)
    assert 0 <= omega.conjugate(values) - objective.max() + 1e-12 < 1e-4
    torch.testing.assert_close(omega.greedy(values), grid[objective.argmax()], atol=0.02, rtol=0)


def test_sin_does_not_recover_every_expert():
    expert = tensor(0.85, 0.05, 0.05, 0.05)
    assert (Sin().greedy(Sin().reward(expert)) - expert).abs().max() > 0.05


def test_shannon_is_log_probability_and_kl():
    p, expert = tensor(0.25, 0.75, 0), tensor(0.5, 0.5, 0)
    torch.testing.assert_close(Shannon(3).reward(expert), 3 * expert.log())
    assert Shannon(3).divergence(p, expert).item() == pytest.approx(3 * stats.entropy(p, expert))
    assert Shannon().divergence(tensor(0.5, 0.25, 0.25), expert) == math.inf


def test_discrete_tsallis_tends_to_shannon():
    p, expert = random_values(1, 2, 4).softmax(-1)
    near, limit = Tsallis(1 + 1e-9, k=2), Shannon(2)
    for method, arguments in [("value", [p]), ("greedy", [p]), ("divergence", [p, expert])]:
        torch.testing.assert_close(*(getattr(one, method)(*arguments) for one in (near, limit)))


def test_a_phi_that_cannot_be_solved_is_refused():
    class Convex(Regularizer):
        def phi(self, x):
            return x

    with pytest.raises(InputError, match="concave"):
        Convex().greedy(tensor(0, 1))


@pytest.mark.parametrize("bad", [{"q": 0.5}, {"k": 0}, {"weight": -1}, {"q": math.nan}])
@pytest.mark.parametrize("kind", [Tsallis, GaussianTsallis])
def test_parameters_out_of_range_are_refused(kind, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        kind(**bad)


@pytest.mark.parametrize("q", [1, 1.25, 1.5, 2, 3])
@pytest.mark.parametrize("reference_std", [0.2, 1 / math.sqrt(2 * math.pi)])
def test_gaussian_forms_match_quadrature(q, reference_std):
    """From the definitions alone: Ω = ∫ f(π), with ∇Ω = f'(π), in two dimensions."""
    scale, peak = 0.7 * 1.3, stats.norm(0, reference_std).pdf(0) ** 2
    mean, std = np.array([0.1, -0.2]), np.array([0.3, 0.5])
    expert_mean, expert_std = np.array([0.3, 0.0]), np.array([0.4, 0.35])
    axis = np.linspace(-5, 5, 401)
    points = np.stack(np.meshgrid(axis, axis), -1)

    def integral(values):
        return integrate.simpson(integrate.simpson(values, x=axis), x=axis)

    def term(p):
        return scale * p * (np.log(p / peak) if q == 1 else ((p / peak) ** (q - 1) - 1) / (q - 1))

    def slope(p):
        return term(p + 1e-20j * p).imag / (1e-20 * p)

    own = stats.norm(mean, std).pdf(points).prod(-1)
    expert = stats.norm(expert_mean, expert_std).pdf(points).prod(-1)
    reward = slope(expert) - integral(expert * slope(expert)) + integral(term(expert))
    divergence = integral(term(own) - term(expert) - slope(expert) * (own - expert))

    omega = GaussianTsallis(q, k=0.7, weight=1.3, reference_std=reference_std)
    policy = torch.tensor(mean), torch.tensor(std).log()
    known = torch.tensor(expert_mean), torch.tensor(expert_std).log()
    assert omega.value(policy[1]).item() == pytest.approx(integral(term(own)), abs=1e-8)
    np.testing.assert_allclose(omega.reward(torch.tensor(points), *known), reward, atol=1e-7)
    assert omega.divergence(*policy, *known).item() == pytest.approx(divergence, abs=1e-8)


@pytest.mark.parametrize("q", [1, 1 + 1e-9])
def test_gaussian_tsallis_tends_to_shannon(q):
    mean, log_std, other_mean, other_log_std, u = 0.5 * random_values(2, 5, 3)
    own = torch.distributions.Normal(mean, log_std.exp())
    other = torch.distributions.Normal(other_mean, other_log_std.exp())
    omega = GaussianTsallis(q)
    torch.testing.assert_close(omega.value(log_std), -own.entropy().sum())
    torch.testing.assert_close(omega.reward(u, mean, log_std), own.log_prob(u).sum())
    kl = torch.distributions.kl_divergence(own, other).sum()
    torch.testing.assert_close(omega.divergence(mean, log_std, other_mean, other_log_std), kl)
