"""The learning core, without Ray."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Counter, Faulty, OneState, Run, assert_same_arrays

from rairl_ray.demos import load_demos
from rairl_ray.losses.discriminator import absorbing_floor
from rairl_ray.methods import METHODS
from rairl_ray.networks.actor import Actor
from rairl_ray.networks.distributions import Actions, Categorical
from rairl_ray.networks.mlp import Mlp
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.networks.standardizer import Standardizer
from rairl_ray.regularizers import GaussianTsallis, Tsallis
from rairl_ray.spaces import Spaces

MEMBERS = [
    {"seed": 1},
    {"seed": 2, "q": 2, "k": 0.5, "actor_lr": 1e-3, "gamma": 0.9, "grad_clip": 0.1},
    {"seed": 1, "q": 1.5, "reg_weight": 0.2, "critic_lr": 3e-4, "tau": 0.5},
]


@pytest.mark.parametrize("env", ["Pendulum-v1", "Acrobot-v1"])
@pytest.mark.parametrize(
    "config",
    [{"reward_model": "dbm"}, *({"algo": name} for name in METHODS if name != "BC")],
    ids=str,
)
def test_a_member_gets_the_update_that_it_would_get_alone(env, config):
    def trained(members):
        run = Run(env, members, updates_per_step=0.4, **config)
        if config.get("algo") != "RAC":
            run.pack.clone_demos(adopt=True)
        return run.train(100).pack

    pack = trained(MEMBERS)
    assert pack.updates == 20
    for index, member in enumerate(MEMBERS):
        alone = trained([member]).arrays(0)
        for name in (key for key in alone if key.endswith((".weights", "target_critics"))):
            np.testing.assert_allclose(pack.arrays(index)[name], alone[name], atol=1e-5, rtol=0)


def test_a_member_that_diverges_fails_alone():
    pack = Run("Pendulum-v1", [{"critic_lr": 1e30}, {}]).train(200).pack
    assert list(pack.failures) == [0]
    assert "loss became" in pack.failures[0]
    assert_same_arrays(pack.arrays(1), Run("Pendulum-v1", [{}, {}]).train(200).pack.arrays(1))


def test_the_seed_decides_the_weights():
    first, again, other = (Run("Hopper-v5", seed=seed).train(150).pack for seed in (3, 3, 4))
    assert_same_arrays(first.arrays(0), again.arrays(0))
    assert not torch.equal(first.state["actor.weights"], other.state["actor.weights"])


@pytest.mark.parametrize("algo", [name for name in METHODS if name != "BC"])
def test_noise_in_the_reward_changes_only_reinforcement_learning(algo):
    clean, noisy = (
        Run(env, algo=algo, demos="Pendulum-v1").train(150).pack.state["actor.weights"]
        for env in ("Pendulum-v1", partial(Faulty, "noise"))
    )
    assert torch.equal(clean, noisy) != (algo == "RAC")


@pytest.mark.parametrize(
    ("terminates", "n_step", "value"), [(False, 1, 10), (False, 3, 10), (True, 1, 1 / 0.28)]
)
def test_a_time_limit_is_not_a_termination(terminates, n_step, value):
    config = {
        "n_step": n_step,
        "gamma": 0.9,
        "reg_weight": 1e-4,
        "tau": 0.5,
        "critic_lr": 0.02,
        "lr_decay_steps": 800,
    }
    run = Run(partial(OneState, terminates), algo="RAC", **config).train(750)
    run.pack.observe(run.sample())
    assert run.pack.learn(50)["q_mean"][0] == pytest.approx(value, rel=0.05)


@pytest.mark.parametrize("terminates", [False, True])
def test_no_sampled_row_crosses_a_reset(terminates):
    run = Run(partial(Counter, terminates), algo="RAC")
    rollout = run.samplers[0].sample(run.pack.policy("actor.weights"), 7, 0)
    assert rollout.observations.ravel().tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert rollout.next_observations.ravel().tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert rollout.terminated.ravel().tolist() == [0, 0, terminates] * 2 + [0]
    assert rollout.starts.ravel().tolist() == [1, 0, 0] * 2 + [1]
    assert rollout.returns_and_lengths == [(3, 3), (3, 3)]


def test_old_rows_get_the_new_reward():
    pack = Run("Pendulum-v1", reward_lr=1e-12).train(100).pack
    before = pack.learn(20)["reward_mean"]
    pack.state["reward.weights"][0, -2] += 7  # The reward network's last bias.
    assert pack.learn(20)["reward_mean"] - before == pytest.approx(7, abs=0.05)


@pytest.mark.parametrize(
    ("terminates", "score", "expected"),
    [(True, -100, -3), (True, 2, 20), (True, 100, 50), (False, 2, -3)],
)
def test_the_absorbing_reward_is_floored_and_rises_up_to_the_clip(terminates, score, expected):
    demos = {"observations": np.arange(4.0)[:, None], "actions": np.zeros((3, 1))}
    demos["terminations"] = [False, False, terminates]
    pack = Run(partial(Counter, terminates), demos=demos, reward_lr=1e-12).train(50).pack
    pack.state["reward.weights"].zero_()[0, -2:] = torch.tensor([-3, score])
    pack.learn(1)
    assert pack.state["absorbing_reward"].item() == pytest.approx(expected)


def test_the_floor_is_two_deviations_below_the_mean_but_not_below_all():
    rewards = torch.tensor([[0.0] + [10] * 9, [0] * 9 + [10]]).unsqueeze(-1)
    assert absorbing_floor(rewards).ravel().tolist() == pytest.approx([9 - 2 * 3, 0])


def test_airl_adds_a_potential_and_can_ignore_actions():
    reward = Run("Pendulum-v1", algo="AIRL", state_only=True).own_reward()
    here, there = np.array([1.0, 0, 2]), np.array([0, 1.0, -3])
    assert reward(here, [1.0], there, False) == reward(here, [-2.0], there, False)
    potential = reward.model.split(reward.weights)["potential"]
    inputs = torch.tensor(np.arcsinh(3 * reward.features(there))[None, None]).float()
    shaping = reward(here, [0.0], there, False) - reward(here, [0.0], there, True)
    assert shaping == pytest.approx(
        0.98 * reward.model.state_net(potential, inputs).item(), abs=1e-6
    )


def test_gail_rewards_minus_log_of_one_minus_d():
    model = Run("Pendulum-v1", algo="GAIL").own_reward().model
    score = torch.logit(torch.tensor(0.75))
    assert model.logit(score, torch.tensor(5.0)) == score
    assert model.reward(score).item() == pytest.approx(np.log(4))


@pytest.mark.parametrize("reward_model", ["nsm", "dbm"])
def test_the_bandit_learns_the_exact_reward_and_a_sparse_policy(reward_model):
    config = {"q": 2, "reg_weight": 5, "gamma": 0, "gradient_penalty": 0, "warm_start": False}
    rates = {"actor_lr": 3e-3, "critic_lr": 1e-2, "reward_lr": 1e-2, "lr_decay_steps": 1500}
    sizes = {"train_batch_size": 256, "demo_fraction": 0.5, "reward_model": reward_model}
    run = Run("rairl/SparseBandit-v0", **config, **rates, **sizes, fast_path=False).train(1500)
    pack = run.pack
    probs = pack.policy("actor.weights").distribution(np.zeros((1, 1, 1), np.float32)).probs.ravel()
    np.testing.assert_allclose(probs, [0, 0, 1 / 3, 2 / 3], atol=0.02)
    assert probs[:2].sum() < 0.005
    states = np.zeros((2, 1))
    low, high = run.own_reward()(states, [2, 3], states, False)
    # t = 2λp + constant.
    assert high - low == pytest.approx(10 / 3, rel=0.1)


def test_the_discrete_actor_settles_at_the_greedy_policy():
    omega, values = Tsallis(2), torch.tensor([[[1.0, 0.2, -3.0]]])
    logits = torch.tensor([[[-4.0, 0.0, 4.0]]], requires_grad=True)
    for _ in range(300):
        policy = Categorical.from_outputs(logits, torch.tensor(True))
        loss = policy.improvement_loss(omega, lambda _: values, torch.zeros(0))
        logits = logits - 0.1 * torch.autograd.grad(loss, logits)[0]
    torch.testing.assert_close(policy.probs, torch.tensor([[[0.7, 0.3, 0.0]]]))


def test_a_sparse_policy_has_exact_zeros():
    logits = torch.tensor([[1.0, 0.5, -1.0]] * 2)
    sparse, dense = Categorical.from_outputs(logits, torch.tensor([[True], [False]])).probs
    assert sparse.tolist() == [0.75, 0.25, 0]
    assert dense.min() > 0


def test_sampled_actions_follow_the_probabilities():
    probs = torch.tensor([0.2, 0.0, 0.8]).expand(20_000, 3)
    counts = Categorical.from_probs(probs).sample(
        torch.randn(20_000, 3, generator=torch.manual_seed(0))
    )
    np.testing.assert_allclose(counts.mean(0), [0.2, 0, 0.8], atol=0.01)
    assert counts[:, 1].sum() == 0


def test_ten_transitions_and_a_constant_column_train():
    demos = load_demos("Pendulum-v1", subsample=500)
    demos.observations[:, 2] = 0
    run = Run("Pendulum-v1", demos=demos, train_batch_size=256).train(150)
    assert demos.transitions == 10
    assert not run.pack.failures
    assert Standardizer.fit(demos.observations)(np.array([0, 0, 3], np.float32))[2] == 3


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_written_out_input_gradient_matches_autograd(outputs):
    mlp, rng = Mlp((4, 8, 8, outputs)), torch.manual_seed(0)
    weights = mlp.initial_weights(np.random.default_rng(0))[None]
    inputs = torch.randn(1, 5, 4, generator=rng, requires_grad=True)
    mix = torch.rand(1, 5, outputs, generator=rng)
    (expected,) = torch.autograd.grad((mlp(weights, inputs) * mix).sum(), inputs)
    torch.testing.assert_close(mlp.input_gradient(weights, inputs, mix), expected)


def test_bfloat16_products_stay_close():
    exact, rounded = (Mlp((9, 64, 64, 1), True, dtype) for dtype in (torch.float32, torch.bfloat16))
    weights = exact.initial_weights(np.random.default_rng(0))[None]
    inputs = Actions(torch.ones(1, 50, 2), False).inputs(
        torch.randn(1, 50, 7, generator=torch.manual_seed(0))
    )
    assert 0 < (exact(weights, inputs) - rounded(weights, inputs)).abs().max() < 0.02


@pytest.mark.parametrize("rows", [4, 5])
def test_the_critics_take_alternate_rows(rows):
    pack = Run("Pendulum-v1", [{"seed": 0}, {"seed": 1}]).pack
    inputs = torch.randn(2, rows, 4, generator=torch.manual_seed(0))
    given = (pack.state["critics.weights"], inputs[..., :3], Actions(inputs[..., 3:], False))
    critics = pack.recipe.parts[0].critics
    first, second = critics(*given)
    expected = torch.where(torch.arange(rows)[:, None] % 2 == 0, first, second)
    torch.testing.assert_close(critics.alternating(*given), expected)


@pytest.mark.parametrize(("horizon", "share"), [(0, 1), (40, 1 / 4), (1000, 1 / 10)])
def test_the_result_is_an_average_of_the_actor(horizon, share):
    config = {"policy_average": horizon, "actor_delay": 0, "actor_lr": 1e-3}
    pack = Run("Pendulum-v1", **config).train(50).pack
    before, pack.updates = pack.policy().weights, 490
    pack.learn(10)
    moved = pack.policy().weights - before
    torch.testing.assert_close(moved, share * (pack.policy("actor.weights").weights - before))
    assert moved.abs().max() > 1e-4


@pytest.mark.parametrize("q", [1, 1.5, 2, 3])
@pytest.mark.parametrize("dimensions", [1, 17])
def test_the_regularizer_pulls_alike_for_every_q_and_dimension(q, dimensions):
    own = METHODS["RAIRL"].resolve({"q": q, "k": 3}, False).flat()
    omega = GaussianTsallis(q, own["k"], own["reg_weight"], own["reference_std"])
    log_std = torch.full((dimensions,), 0.2).double().log().requires_grad_()
    (penalty := omega.value(log_std)).backward()
    assert penalty.item() == pytest.approx(0, abs=1e-8)
    assert log_std.grad.tolist() == pytest.approx([-3 * 0.002] * dimensions, rel=1e-5)


@pytest.mark.parametrize("steps_at_once", [1, 50])
def test_exploration_has_its_deviation_and_correlation_across_fragments(steps_at_once):
    config = {"exploration_std": 0.5, "exploration_correlation": 0.7, "initial_std": 0.1}
    run = Run(Counter, algo="RAC", rollout_fragment_length=steps_at_once, **config)
    codes = np.concatenate([run.sample().codes.ravel() for _ in range(3000 // steps_at_once)])
    assert codes.std() == pytest.approx(0.5, rel=0.07)
    assert np.corrcoef(codes[1:], codes[:-1])[0, 1] == pytest.approx(0.7, abs=0.05)


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize(("members", "features", "actions"), [(1, 1, 1), (1, 4, 3), (3, 1, 2)])
def test_acting_agrees_with_the_actor_that_learns(members, rows, features, actions):
    rng = np.random.default_rng(0)
    spaces = Spaces(gym.spaces.Box(-9, 9, (features,)), gym.spaces.Box(-1, 3, (actions,)))
    actor, sparse = Actor(spaces, (8, 8)), torch.zeros(members, 1, 1, dtype=torch.bool)
    # Large enough for deviations beyond both ends of their range.
    weights = torch.stack([4 * actor.mlp.initial_weights(rng) for _ in range(members)])
    standardizer = Standardizer.fit(rng.normal(2, 3, (50, features)))
    observations = rng.normal(size=(members, rows, features)).astype(np.float32)
    noise = rng.normal(size=(members, rows, actions)).astype(np.float32)
    expected = actor(weights, torch.from_numpy(standardizer(observations)), sparse)
    policy = PackPolicy(spaces, (8, 8), standardizer, weights, sparse)
    codes = policy.sampled_codes(observations, noise)
    assert codes == pytest.approx(expected.sample(torch.from_numpy(noise)).numpy(), abs=1e-5)
    assert policy.typical_codes(observations, noise) == pytest.approx(expected.mean, abs=1e-5)
    assert spaces.decode(codes) == pytest.approx(1 + 2 * np.tanh(codes), abs=1e-6)
