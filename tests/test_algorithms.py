"""The RLlib classes, from Python and from Tune."""

import os
import signal
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import ray
import torch
from helpers import Faulty, Maze, Slide, assert_same_arrays, tiny
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module import RLModule

import rairl_ray
from rairl_ray import RAIRL, RACConfig, RAIRLConfig, Trainer, load_demos, load_policy, load_reward
from rairl_ray.errors import DivergedError, InputError
from rairl_ray.regularizers import Regularizer
from rairl_ray.training.checkpoints import capture

pytestmark = pytest.mark.usefixtures("local_ray")


def configure(algo="RAIRL", env="Pendulum-v1", **settings):
    return getattr(rairl_ray, f"{algo}Config")().environment(env).training(**tiny(algo, **settings))


class Guarded(gym.Wrapper):
    def __init__(self, api_token):
        assert api_token == "hunter2hunter2"
        super().__init__(gym.make("Pendulum-v1"))


class EpisodeWatcher(RLlibCallback):
    def on_episode_end(self, **_):
        pass


def state(algorithm):
    return algorithm.get_state()["members"][0]["arrays"]


@pytest.mark.parametrize("algo", ["RAIRL", "AIRL", "GAIL", "RAC", "SQIL", "IQLearn"])
@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
def test_training_reports_rllibs_keys_and_saves_what_it_learned(algo, env, tmp_path):
    algorithm = configure(algo, env).build_algo()
    assert isinstance(algorithm, Algorithm)
    result = [algorithm.train() for _ in range(2)][-1]
    assert result["num_env_steps_sampled_lifetime"] == 200
    assert result["env_runners"]["num_env_steps_sampled_lifetime"] == 200
    assert result["learners"]["__all_modules__"]["num_env_steps_trained_lifetime"] == 150 * 32
    assert result["evaluation"]["env_runners"]["episode_return_mean"] == result["eval_return"]
    assert np.isnan(result["clone_score"]) == (algo == "RAC")

    demos, path = load_demos(env), algorithm.save_to_path(tmp_path)
    obs = demos.observations[:9]
    outputs = algorithm.get_module().forward_inference({"obs": torch.tensor(obs)})
    np.testing.assert_array_equal(outputs["actions"], load_policy(path, seed=0).act(obs))
    assert (tmp_path / "reward.json").exists() == (algo not in ("RAC", "SQIL"))

    # The same again without Ray.
    trainer = Trainer(algo, env, **tiny(algo))
    assert trainer.train(env_steps=200)["eval_return"].iloc[-1] == result["eval_return"]
    assert_same_arrays(capture(trainer.loop, 0).arrays, state(algorithm))


def test_cloning_alone_balances_the_pole():
    result = configure("BC", "CartPole-v1", cloning_steps=1000).build_algo().train()
    assert result["done"]
    assert result["score"] == result["clone_score"] > 0.5


def test_a_cold_start_takes_nothing_from_the_clone():
    short, long = (configure(warm_start=False, cloning_steps=n).build_algo() for n in (1, 200))
    assert short.train()["clone_score"] != long.train()["clone_score"]
    # The clone itself is only kept, for a warm run that restores this one.
    long.loop.pack.state["clone"].copy_(short.loop.pack.state["clone"])
    assert_same_arrays(state(short), state(long))


@pytest.mark.parametrize("runners", [0, 2])
def test_a_restored_run_equals_an_unbroken_one(runners, tmp_path):
    config = configure(env="Hopper-v5", replay_capacity=120)
    unbroken = config.env_runners(num_env_runners=runners, num_envs_per_env_runner=2).build_algo()
    unbroken.train()
    unbroken.save_to_path(tmp_path)
    expected, expected_state = unbroken.train(), state(unbroken)
    unbroken.stop()
    if not runners:
        assert Algorithm.from_checkpoint(str(tmp_path)).train()["score"] == expected["score"]
    for pickle in tmp_path.rglob("*.pkl"):
        pickle.unlink()
    restored = RAIRL.from_checkpoint(tmp_path)
    result = restored.train()
    for key in ("score", "training_iteration", "num_env_steps_sampled_lifetime"):
        assert result[key] == expected[key]
    assert_same_arrays(state(restored), expected_state)
    layout = {"num_env_runners": runners, "num_envs_per_env_runner": 2}
    trainer = Trainer("RAIRL", "Hopper-v5", **tiny(replay_capacity=120), **layout)
    trainer.train(env_steps=result["num_env_steps_sampled_lifetime"])
    assert_same_arrays(capture(trainer.loop, 0).arrays, expected_state)
    restored.stop()


def test_remote_runners_act_with_the_newest_weights_and_their_own_seeds():
    algorithm = configure("RAC", initial_std=0.05).env_runners(num_env_runners=2).build_algo()
    bias = algorithm.loop.pack.state["actor.weights"][0, -2:-1]
    for mean in (1.0, -1.0, 0.5):
        bias[:] = mean
        rollout = algorithm.sample()
        assert rollout.codes.mean((0, 1, 3)) == pytest.approx([mean, mean], abs=0.1)
        assert not np.allclose(*np.moveaxis(rollout.observations, 2, 0), atol=0.05)

    pids = algorithm.env_runner_group.foreach_env_runner(
        lambda _: os.getpid(), local_env_runner=False
    )
    assert len({*pids, os.getpid()}) == 3
    before = algorithm.get_state()
    expected = algorithm.sample()
    algorithm.set_state(before)
    os.kill(pids[0], signal.SIGKILL)
    # The restarted runner goes on with its episode, and does not begin its first one again.
    np.testing.assert_array_equal(algorithm.sample().observations, expected.observations)
    algorithm.stop()


def test_a_checkpoint_does_not_load_into_other_networks():
    saved = configure().build_algo().get_state()
    for other in (configure(actor_hidden=[4]), configure(env="Hopper-v5")):
        with pytest.raises(InputError, match="not fit"):
            other.build_algo().set_state(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda config: config.training(demo_episodes=3),
        lambda config: config.environment(env_config={"g": 14}),
    ],
    ids=["demonstrations", "dynamics"],
)
def test_a_run_that_is_restored_on_another_task_has_that_tasks_baselines(change):
    source = configure(clone_fallback=False).build_algo()
    old = source.train()["evaluation"]
    fresh, restored = (change(configure(clone_fallback=False)).build_algo() for _ in range(2))
    restored.set_state(source.get_state())
    wanted, found = fresh.evaluate(), restored.evaluate()
    keys = ("demo_return", "random_return", "clone_return", "clone_score")
    assert [found[k] for k in keys] == [wanted[k] for k in keys] != [old[k] for k in keys]
    assert found["env_steps"] == 100
    assert restored.compute_single_action([1, 0, 1]) == source.compute_single_action([1, 0, 1])


def test_weights_and_modules_move_as_rllib_moves_them(tmp_path):
    source, target = (configure(seed=seed).build_algo() for seed in (0, 1))
    source.train()
    obs = np.float32([[1, 0, 0.5], [0, 1, -2]])
    expected = load_policy(source.save_to_path(tmp_path)).act(obs)
    assert source.compute_single_action(obs[0]) == pytest.approx(expected[0], abs=1e-6)
    assert not np.allclose(target.compute_single_action(obs[0]), expected[0])
    target.set_weights(source.get_weights())
    inside = tmp_path / "learner_group" / "learner" / "rl_module" / "default_policy"
    alone = source.get_module().save_to_path(tmp_path / "module")
    for module in (target.get_module(), *map(RLModule.from_checkpoint, (inside, alone))):
        actions = module.forward_inference({"obs": torch.tensor(obs)})["actions"]
        np.testing.assert_array_equal(actions, expected)
    assert target.evaluate()["eval_return"] != target.evaluate()["clone_return"]
    with pytest.raises(InputError, match="other layers"):
        configure(actor_hidden=[4]).build_algo().set_weights(source.get_weights())


def test_evaluation_callbacks_are_called():
    seen = []

    class Watcher(RLlibCallback):
        def on_evaluate_end(self, *, evaluation_metrics, **_):
            seen.append(evaluation_metrics["eval_return"])

    config = configure().callbacks(Watcher, on_evaluate_start=lambda **_: seen.append("start"))
    result = config.build_algo().train()
    assert seen == ["start", result["eval_return"]]


@pytest.mark.parametrize("algo", ["BC", "IQLearn"])
def test_without_a_simulator_it_reports_the_held_out_error(algo, tmp_path):
    given = {"demos": Slide().demos(), "action_space": {"low": -1, "high": 1}, "cloning_steps": 300}
    algorithm = configure(algo, None, **given).build_algo()
    result = algorithm.train()
    assert result["held_out_error"] < 0.05 and np.isnan(result["eval_return"])
    restored = type(algorithm).from_checkpoint(algorithm.save_to_path(tmp_path))
    assert restored.train()["held_out_error"] == algorithm.train()["held_out_error"]


def test_a_secret_reaches_no_file_of_a_checkpoint(tmp_path):
    secret = {"api_token": "hunter2hunter2"}
    config = configure(env=Guarded, demos="Pendulum-v1").environment(env_config=secret)
    config.build_algo().save_to_path(tmp_path)
    assert not [f for f in tmp_path.rglob("*.*") if b"hunter2" in f.read_bytes()]
    with pytest.raises(InputError, match="api_token"):
        RAIRL.from_checkpoint(tmp_path)
    RAIRL.from_checkpoint(tmp_path, env_config=secret).train()


def test_ray_is_private(local_ray):
    from ray._raylet import AuthenticationMode, get_authentication_mode

    assert get_authentication_mode() == AuthenticationMode.TOKEN
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


def test_an_infinite_bound_in_env_config_survives(tmp_path):
    config = configure(env="Hopper-v5").environment(env_config={"healthy_z_range": [0.1, np.inf]})
    restored = RAIRL.from_checkpoint(config.build_algo().save_to_path(tmp_path))
    assert restored.config.env_config == {"healthy_z_range": [0.1, np.inf]}


def test_evaluation_does_not_disturb_training():
    often, never = (configure().evaluation(evaluation_interval=n).build_algo() for n in (1, None))
    for algorithm in (often, never, often, never):
        algorithm.train()
    assert_same_arrays(state(often), state(never))


def test_tune_runs_it_by_name(tmp_path):
    space = configure(q=tune.grid_search([1, 2]))
    checkpoints = tune.CheckpointConfig(checkpoint_at_end=True)
    run = tune.RunConfig(
        storage_path=tmp_path,
        stop={"training_iteration": 1},
        checkpoint_config=checkpoints,
        verbose=0,
    )
    results = tune.Tuner("RAIRL", param_space=space, run_config=run).fit()
    assert not results.errors
    assert [RAIRL.from_checkpoint(result.checkpoint).config.q for result in results] == [1, 2]
    assert load_policy(results[0].path).act(np.zeros(3)).shape == (1,)


@pytest.mark.parametrize("env", [Maze, "registered-maze", lambda config: Maze(config)])
def test_an_own_environment_regularizer_and_arrays(env):
    class Quadratic(Regularizer):
        def phi(self, x):
            return 1 - x

    tune.register_env("registered-maze", Maze)
    observations = {
        "room": np.arange(8) % 3 + 1,
        "view": np.random.default_rng(0).random((8, 2, 2)),
    }
    demos = {"observations": observations, "actions": [6] * 7}
    own, builtin = (
        configure(env=env, demos=demos, cloning_steps=200, **omega)
        .environment(env_config={"length": 7})
        .build_algo()
        for omega in ({"regularizer": Quadratic}, {"q": 2})
    )
    assert own.train()["evaluation"]["eval_length"] == 7
    builtin.train()
    np.testing.assert_allclose(
        own.loop.pack.state["actor.weights"], builtin.loop.pack.state["actor.weights"], atol=1e-4
    )


def test_rac_learns_from_a_saved_reward_alone(tmp_path):
    teacher = configure().build_algo()
    teacher.train()
    path = teacher.save_to_path(tmp_path)
    clean, noisy = (
        configure("RAC", env, reward=path, standardize_observations=False).build_algo()
        for env in ("Pendulum-v1", lambda: Faulty("noise"))
    )
    clean.train(), noisy.train()
    assert_same_arrays(state(clean), state(noisy))
    rows = state(clean)["learner.replay"]
    expected = load_reward(path)(rows[:, :3], 2 * np.tanh(rows[:, 6:7]), rows[:, 3:6], False)
    np.testing.assert_allclose(rows[:, 7], expected, atol=1e-5)


@pytest.mark.parametrize("runners", [0, 1])
def test_an_environment_that_raises_ends_training_with_its_cause(runners):
    config = configure("RAC", Faulty, evaluation_duration=1, evaluation_interval=0)
    config.environment(env_config={"fault": "raise", "after": 250})
    algorithm = config.env_runners(num_env_runners=runners).build_algo()
    with pytest.raises(InputError, match="the gearbox broke"):
        for _ in range(3):
            algorithm.train()
    algorithm.stop()


def test_nan_from_the_environment_is_named():
    algorithm = configure("RAC", lambda: Faulty("nan", 20)).build_algo()
    with pytest.raises(DivergedError, match="environment gave an observation of NaN"):
        algorithm.train()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RAIRLConfig().training(reg_wieght=1), "Did you mean 'reg_weight'"),
        (lambda: RAIRLConfig().update_from_dict({"gama": 1}), "Did you mean 'gamma'"),
        (lambda: RACConfig().training(demos="x"), "belongs to .*RAIRL"),
        (
            lambda: configure().learners(num_learners=2).build_algo(),
            "'num_learners' has no meaning",
        ),
        (lambda: configure().update_from_dict({"lr": 1}).build_algo(), "'lr' has no meaning"),
        (lambda: configure().callbacks(EpisodeWatcher).build_algo(), "never call 'on_episode_end'"),
        (lambda: configure().callbacks(on_sample_end=print).build_algo(), "on_sample_end"),
        (lambda: configure().learners(learner_class=int).build_algo(), "'learner_class'"),
        (lambda: configure().learners(learner_connector=print).build_algo(), "'learner_connector'"),
        (
            lambda: configure().env_runners(env_to_module_connector=print).build_algo(),
            "'env_to_module_connector'",
        ),
        (lambda: configure(env=None).build_algo(), "Only BC and IQLearn do without"),
        (lambda: configure(regularizer="cos").build_algo(), "shannon and tsallis work"),
        (
            lambda: configure(env=lambda: gym.make("Blackjack-v1")).build_algo(),
            "can be Box, Discrete",
        ),
    ],
)
def test_mistakes_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


@pytest.mark.skipif(sys.platform != "linux", reason="Ray has jemalloc only on Linux")
def test_workers_have_the_faster_allocator():
    libraries = ray.remote(lambda: Path("/proc/self/maps").read_text()).remote()
    assert "libjemalloc" in ray.get(libraries)
