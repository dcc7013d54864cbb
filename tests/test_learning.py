"""The learning core, without Ray."""

import os
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Counter, Faulty, OneState, Trainer, assert_same_arrays

from rairl_ray.demos import load_demos
from rairl_ray.envs.make import make_env
from rairl_ray.learning.adam import Optimized
from rairl_ray.learning.compiling import compile_update
from rairl_ray.learning.discriminator import learned_rewards
from rairl_ray.learning.distributions import Actions, Categorical
from rairl_ray.learning.fast_path import Execution
from rairl_ray.learning.fingerprint import fingerprint
from rairl_ray.learning.mlp import Mlp
from rairl_ray.learning.networks import Actor
from rairl_ray.learning.policy import PackPolicy
from rairl_ray.learning.sampler import Sampler
from rairl_ray.learning.standardizer import Standardizer
from rairl_ray.learning.transitions import Replay, Transitions, join_steps
from rairl_ray.regularizers import Tsallis
from rairl_ray.settings import METHODS
from rairl_ray.spaces import Spaces

MEMBERS = [
    {"seed": 1},
    {"seed": 2, "q": 2, "k": 0.5, "actor_lr": 1e-3, "gamma": 0.9, "grad_clip": 0.1},
    {"seed": 1, "q": 1.5, "reg_weight": 0.2, "critic_lr": 3e-4, "tau": 0.5},
]
CPU = torch.device("cpu")


@pytest.mark.parametrize("env", ["Pendulum-v1", "Acrobot-v1"])
@pytest.mark.parametrize(
    "config",
    [{}, {"reward_model": "dbm"}, {"algo": "AIRL"}, {"algo": "GAIL"}, {"algo": "RAC"}],
    ids=str,
)
def test_a_member_gets_the_update_that_it_would_get_alone(env, config):
    def trained(members):
        trainer = Trainer(env, members, updates_per_step=0.4, **config)
        if config.get("algo") != "RAC":
            trainer.pack.clone_demos(adopt=True)
        return trainer.train(100).pack

    pack = trained(MEMBERS)
    assert pack.updates == 20
    for index, member in enumerate(MEMBERS):
        alone = trained([member]).arrays(0)
        for name in ("actor.weights", "critics.weights", "reward.weights", "target_critics"):
            np.testing.assert_allclose(pack.arrays(index)[name], alone[name], atol=1e-5, rtol=0)


def test_a_member_that_diverges_fails_alone():
    pack = Trainer("Pendulum-v1", [{"critic_lr": 1e30}, {}]).train(200).pack
    assert list(pack.failures) == [0]
    assert "loss became" in pack.failures[0]
    assert_same_arrays(pack.arrays(1), Trainer("Pendulum-v1", [{}, {}]).train(200).pack.arrays(1))


def test_the_seed_decides_the_weights():
    first, again, other = (Trainer("Hopper-v5", seed=seed).train(150).pack for seed in (3, 3, 4))
    assert_same_arrays(first.arrays(0), again.arrays(0))
    assert not torch.equal(first.state.actor.weights, other.state.actor.weights)


@pytest.mark.parametrize(("algo", "changes"), [("RAIRL", False), ("GAIL", False), ("RAC", True)])
def test_noise_in_the_reward_changes_only_reinforcement_learning(algo, changes):
    clean, noisy = (
        Trainer(env, algo=algo, demos="Pendulum-v1").train(150).pack.state.actor.weights
        for env in ("Pendulum-v1", partial(Faulty, "noise"))
    )
    assert torch.equal(clean, noisy) != changes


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
    trainer = Trainer(partial(OneState, terminates), algo="RAC", **config).train(800)
    assert trainer.metrics["q_mean"][0] == pytest.approx(value, rel=0.05)


@pytest.mark.parametrize("terminates", [False, True])
def test_no_sampled_row_crosses_a_reset(terminates):
    trainer = Trainer(partial(Counter, terminates), algo="RAC")
    rollout = trainer.sampler.sample(trainer.pack.policy(), 7, 0)
    assert rollout.observations.ravel().tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert rollout.next_observations.ravel().tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert rollout.terminated.ravel().tolist() == [0, 0, terminates] * 2 + [0]
    assert rollout.returns_and_lengths == [(3, 3), (3, 3)]


def test_old_rows_get_the_new_reward():
    pack = Trainer("Pendulum-v1", reward_lr=1e-12).train(100).pack
    before = pack.learn(20)["reward_mean"]
    pack.state.reward.weights[0, -2] += 7  # The reward network's last bias.
    assert pack.learn(20)["reward_mean"] - before == pytest.approx(7, abs=0.05)


def test_the_absorbing_reward_is_floored_but_free_to_rise():
    pack = Trainer("Pendulum-v1").pack
    batch = Transitions.from_rows(torch.randn(1, 64, 9, generator=torch.manual_seed(0)), 3)
    model, weights = pack.eager_update.reward_model, pack.state.reward.weights
    weights[0, -1] = -100
    rewards, absorbing = learned_rewards(model, weights, batch, pack.hp)
    assert absorbing.item() == pytest.approx((rewards.mean() - rewards.std(correction=0)).item())
    weights[0, -1] = 2
    assert learned_rewards(model, weights, batch, pack.hp)[1].item() == 20


def test_airl_adds_a_potential_and_can_ignore_actions():
    reward = Trainer("Pendulum-v1", algo="AIRL", state_only=True).pack.reward(0)
    here, there = np.array([1.0, 0, 2]), np.array([0, 1.0, -3])
    assert reward(here, [1.0], there, False) == reward(here, [-2.0], there, False)
    potential = reward.model.split(reward.weights)["potential"]
    inputs = torch.tensor(reward.standardizer(there)[None, None]).float()
    shaping = reward(here, [0.0], there, False) - reward(here, [0.0], there, True)
    assert shaping == pytest.approx(
        0.98 * reward.model.state_net(potential, inputs).item(), abs=1e-6
    )


def test_gail_rewards_minus_log_of_one_minus_d():
    model = Trainer("Pendulum-v1", algo="GAIL").pack.eager_update.reward_model
    score = torch.logit(torch.tensor(0.75))
    assert model.logit(score, torch.tensor(5.0)) == score
    assert model.reward(score).item() == pytest.approx(np.log(4))


@pytest.mark.parametrize("reward_model", ["nsm", "dbm"])
def test_the_bandit_learns_the_exact_reward_and_a_sparse_policy(reward_model):
    config = {"q": 2, "reg_weight": 5, "gamma": 0, "gradient_penalty": 0, "warm_start": False}
    rates = {"actor_lr": 3e-3, "critic_lr": 1e-2, "reward_lr": 1e-2, "lr_decay_steps": 1500}
    sizes = {"train_batch_size": 256, "demo_fraction": 0.5, "reward_model": reward_model}
    pack = Trainer("rairl/SparseBandit-v0", **config, **rates, **sizes).train(1500).pack
    probs = pack.policy().distribution(np.zeros((1, 1, 1), np.float32)).probs.ravel()
    np.testing.assert_allclose(probs, [0, 0, 1 / 3, 2 / 3], atol=0.02)
    assert probs[:2].sum() < 0.005
    states = np.zeros((2, 1))
    low, high = pack.reward(0)(states, [2, 3], states, False)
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
    trainer = Trainer("Pendulum-v1", demos=demos, train_batch_size=256).train(150)
    assert demos.transitions == 10
    assert not trainer.pack.failures
    assert Standardizer.fit(demos.observations)(np.array([0, 0, 3], np.float32))[2] == 3


def test_adam_matches_torch():
    start = torch.linspace(-1, 1, 6)[None]
    ours, theirs = Optimized.starting_at(start), start.clone().requires_grad_()
    optimizer = torch.optim.Adam([theirs], lr=0.01)
    for step in range(1, 20):
        leaf = ours.leaf()
        ours.descend(leaf.sin().sum(), leaf, *map(torch.tensor, (0.01, float(step), 1.5)))
        optimizer.zero_grad()
        theirs.sin().sum().backward()
        torch.nn.utils.clip_grad_norm_([theirs], 1.5)
        optimizer.step()
    torch.testing.assert_close(ours.weights, theirs.detach())


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_written_out_input_gradient_matches_autograd(outputs):
    mlp, rng = Mlp((4, 8, 8, outputs)), torch.manual_seed(0)
    weights = mlp.initial_weights(np.random.default_rng(0))[None]
    inputs = torch.randn(1, 5, 4, generator=rng, requires_grad=True)
    mix = torch.rand(1, 5, outputs, generator=rng)
    (expected,) = torch.autograd.grad((mlp(weights, inputs) * mix).sum(), inputs)
    torch.testing.assert_close(mlp.input_gradient(weights, inputs, mix), expected)


def test_replay_keeps_each_members_newest_rows():
    replay, rows = Replay(2, 1, 5, CPU), torch.arange(28.0).reshape(2, 14, 1)
    for part in rows.split([3, 4, 7], 1):
        replay.add(part)
    gathered = replay.gather(torch.arange(5).expand(2, 5))
    assert gathered.sort(1).values.tolist() == rows[:, -5:].tolist()


@pytest.mark.parametrize("gpus", [0, 1])
def test_the_compiled_update_matches_the_eager_one(gpus):
    if gpus and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    config = {"updates_per_step": 0.2, "actor_delay": 0, "num_gpus": gpus}
    eager, fast = (Trainer("Pendulum-v1", [{}, {"seed": 1}], **config) for _ in range(2))
    fast.pack.execution = Execution(compile_after=0, bfloat16=False)
    for trainer in (eager, fast):
        trainer.train(150)
    assert fast.pack.notice is None
    for name, array in eager.pack.arrays(0).items():
        np.testing.assert_allclose(fast.pack.arrays(0)[name], array, atol=1e-4, rtol=1e-3)


def test_bfloat16_products_stay_close():
    exact, rounded = (Mlp((9, 64, 64, 1), True, dtype) for dtype in (torch.float32, torch.bfloat16))
    weights = exact.initial_weights(np.random.default_rng(0))[None]
    inputs = Actions(torch.ones(1, 50, 2), False).inputs(
        torch.randn(1, 50, 7, generator=torch.manual_seed(0))
    )
    assert 0 < (exact(weights, inputs) - rounded(weights, inputs)).abs().max() < 0.02


@pytest.mark.parametrize(
    ("config", "after"),
    [
        ({"total_steps": 50_000}, 0),
        ({"total_steps": 2000}, 4000),
        ({}, 4000),
        ({"total_steps": 50_000, "fast_path": False}, None),
    ],
)
def test_only_runs_that_repay_it_are_compiled(config, after):
    assert Execution.choose(METHODS["RAC"].resolve(config, False), CPU).compile_after == after


def test_without_a_compiler_the_update_runs_eagerly_in_float32(tmp_path):
    script = """
from helpers import Trainer, assert_same_arrays
wanted, eager = (Trainer("Pendulum-v1", fast_path=fast).train(100).pack for fast in (True, False))
assert_same_arrays(wanted.arrays(0), eager.arrays(0))
assert "needs g++" in wanted.notice
"""
    without = {"CXX": "no-such-compiler", "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | without, check=True)


def test_the_core_imports_neither_ray_nor_wandb():
    modules = "regularizers tabular learning.pack demos reward_wrapper analysis.report"
    imports = "; ".join(f"import rairl_ray.{name}" for name in modules.split())
    check = "import sys; assert not {'ray', 'wandb'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{imports}; {check}"], check=True)


def steps_from(*rows):
    """Each row is an observation, its successor, a reward and whether it terminates."""
    columns = [[obs, after, 0, reward, ended] for obs, after, reward, ended in rows]
    return Transitions.from_rows(torch.tensor([columns]).float(), 1).chunk(len(rows))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(0, 1, 1, 0), (1, 2, 2, 0), (2, 3, 4, 0)], (3, 3, 1 / 8, 3 / 4)),
        ([(0, 1, 1, 0), (1, 2, 2, 1), (2, 3, 4, 0)], (2, 2, 0, 1 / 2)),
        ([(0, 1, 1, 1), (1, 2, 2, 0), (2, 3, 4, 0)], (1, 1, 0, 0)),
        ([(0, 1, 1, 0), (0, 7, 2, 0), (1, 3, 4, 0)], (1, 1, 1 / 2, 0)),
    ],
    ids=["whole", "terminates", "terminates at once", "reset"],
)
def test_steps_are_joined_only_within_an_episode(rows, expected):
    joined, discount, skipped = join_steps(steps_from(*rows), torch.tensor(0.5))
    found = (joined.next_observations, joined.rewards, discount, skipped)
    assert tuple(value.item() for value in found) == expected


@pytest.mark.parametrize("envs", [1, 5])
def test_a_row_is_followed_by_its_own_environments_next_one(envs):
    pack = Trainer("Pendulum-v1", n_step=2, num_envs_per_env_runner=envs).pack
    sampler = Sampler(partial(make_env, "Pendulum-v1"), [0], envs)
    pack.observe(sampler.sample(pack.policy(), 100, 0))
    first, second = torch.cat([draw.replay_rows for draw in pack._draws(20)], 2)
    assert (first[0, :, 3:6] == second[0, :, :3]).all(-1).float().mean() > 0.97


@pytest.mark.parametrize("rows", [4, 5])
def test_the_critics_take_alternate_rows(rows):
    pack = Trainer("Pendulum-v1", [{"seed": 0}, {"seed": 1}]).pack
    inputs = torch.randn(2, rows, 4, generator=torch.manual_seed(0))
    given = (pack.state.critics.weights, inputs[..., :3], Actions(inputs[..., 3:], False))
    first, second = pack.eager_update.critics(*given)
    expected = torch.where(torch.arange(rows)[:, None] % 2 == 0, first, second)
    torch.testing.assert_close(pack.eager_update.critics.in_turns(*given), expected)


@pytest.mark.parametrize(("horizon", "share"), [(0, 1), (40, 1 / 4), (1000, 1 / 10)])
def test_the_result_is_an_average_of_the_actor(horizon, share):
    config = {"policy_average": horizon, "actor_delay": 0, "actor_lr": 1e-3}
    pack = Trainer("Pendulum-v1", **config).train(50).pack
    before, pack.updates = pack.average_policy().weights, 490
    pack.learn(10)
    moved = pack.average_policy().weights - before
    torch.testing.assert_close(moved, share * (pack.policy().weights - before))
    assert moved.abs().max() > 1e-4


@pytest.mark.parametrize(
    ("given", "transitions", "expected"),
    [
        ({}, 500, (1e-4, 0.3, 0, 128, 3000)),
        ({}, 499, (1e-3, 1.5, 3, 256, 3000)),
        ({"warm_start": False}, 500, (1e-3, 1.5, 0, 128, 0)),
        ({"warm_start": False}, 499, (1e-3, 1.5, 0, 128, 0)),
        ({"gradient_penalty": 1.5, "settling_updates": 0}, 500, (1e-4, 1.5, 0, 128, 0)),
    ],
)
def test_a_good_clone_is_only_refined(given, transitions, expected):
    own = METHODS["RAIRL"].resolve(given, False, transitions)
    found = (own.actor_lr, own.gradient_penalty, own.action_prior, own.critic_hidden[0])
    assert (*found, own.settling_updates) == expected


@pytest.mark.parametrize(
    ("warm_start", "q", "expected"),
    [(True, 1, 0.002), (True, 1.5, 0.01), (True, 3, 0.05), (False, 1, 0.005), (False, 2, 0.05)],
)
def test_the_regularizers_weight_suits_q(warm_start, q, expected):
    own = METHODS["RAIRL"].resolve({"warm_start": warm_start, "q": q}, False)
    assert own.reg_weight == pytest.approx(expected)


def test_the_reward_settles_as_one_over_the_updates_but_never_stops():
    members = [{"settling_updates": updates} for updates in (0, 2000, 250, 1)]
    pack = Trainer("Pendulum-v1", members).train(50).pack
    pack.state.step.fill_(999)
    before = pack.state.reward.weights.clone()
    pack.learn(1)
    moved = (pack.state.reward.weights - before).norm(dim=-1)
    assert (moved / moved[0]).tolist() == pytest.approx([1, 1, 0.25, 0.03], rel=1e-2)


def test_the_action_prior_counts_only_unusual_actions_and_fades():
    members = [
        {"action_prior": 0},
        {"action_prior": 2, "settling_updates": 0},
        {"action_prior": 2, "settling_updates": 250},
        {"action_prior": 2, "warm_start": False},
    ]
    codes = np.arctanh((load_demos("Pendulum-v1").actions / 2).clip(-0.98, 0.98))

    def added_losses(deviations):
        alone = {"cloning_weight": 0, "clone_anchor": 0, "reg_weight": 0.1, "gamma": 0.9}
        trainer = Trainer("Pendulum-v1", members, **alone)
        pack = trainer.train(50).pack
        pack.state.actor.weights.zero_()
        pack.state.critics.weights.zero_()
        pack.state.actor.weights[:, -2] = float(codes.mean() + deviations * codes.std())
        pack.state.step.fill_(999)
        losses = pack.learn(1)["actor_loss"]
        return (losses - losses[0]).tolist()

    assert added_losses(1.4) == pytest.approx([0, 0, 0, 0], abs=0.01)
    assert added_losses(-3.5) == pytest.approx([0, 8, 2, 0], abs=0.01)


def test_a_computation_keeps_its_fingerprint_until_its_code_would_change():
    def named(function, *example):
        return fingerprint(function, example, options={})

    a, b = torch.zeros(3), torch.ones(3)
    first = named(lambda x, y: x.add_(y * 2), a, b)
    assert not a.any()
    assert named(lambda u, v: u.add_(v * 2), b + 5, b) == first
    others = [
        named(lambda x, y: y.add_(x * 2), a, b),
        named(lambda x, y: x.add_(y * 3), a, b),
        named(lambda x, y: x.sub_(y * 2), a, b),
        named(lambda x, y: [x.add_(y * 2), y][1], a, b),
        named(lambda x, y: x.add_(y * 2), a[:2], b[:2]),
        named(lambda x, y: x.add_(y * 2), a.double(), b),
    ]
    assert len({first, *others}) == 7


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


def test_compiled_code_is_reused_only_for_the_same_computation(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def scaled(factor):
        def update(total, fresh):
            return total.add_(fresh[0] * factor).sum()

        total = torch.zeros(3)
        compiled = compile_update(update, total, (torch.ones(3),))
        return [compiled(total, (torch.ones(3),)).item() for _ in range(2)]

    assert scaled(torch.tensor([1.0, 2, 3])) == [6, 12]
    assert scaled(torch.tensor([1.0, 2, 4])) == [7, 14]
    monkeypatch.setattr("rairl_ray.learning.compiling._build", None)
    assert scaled(torch.tensor([1.0, 2, 3])) == [6, 12]
