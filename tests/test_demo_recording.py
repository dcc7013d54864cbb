"""Experts from other libraries are played and recorded."""

import gymnasium as gym
import numpy as np
import onnx
import pytest
from demo_tasks import Reach
from onnx import TensorProto, helper, numpy_helper

from rairl_ray import load_demos
from rairl_ray.cli.main import rairl
from rairl_ray.demos import record_demos
from rairl_ray.errors import InputError

PENDULUM = "Pendulum-v1"


def brake(observation):
    return -observation[2]


def linear_onnx(path, **weights):
    """The sum of each named input times its matrix."""
    nodes = [helper.make_node("MatMul", [name, f"{name}.w"], [f"{name}.y"]) for name in weights]
    graph = helper.make_graph(
        [*nodes, helper.make_node("Sum", [f"{name}.y" for name in weights], ["y"])],
        "linear",
        [
            helper.make_tensor_value_info(n, TensorProto.FLOAT, ["N", len(w)])
            for n, w in weights.items()
        ],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(w), f"{name}.w") for name, w in weights.items()],
    )
    onnx.save(helper.make_model(graph), path)
    return path


def run(expert, out, *flags):
    return rairl(["record", str(expert), "--out", str(out), "--episodes", "2", *flags])


def test_a_function_by_name(tmp_path, capsys):
    out = tmp_path / "d.npz"
    assert run(f"{__name__}:brake", out, "--env", PENDULUM, "-c", "{env_config: {g: 3}}") == 0
    demos = load_demos(out, PENDULUM, {"g": 3})
    np.testing.assert_array_equal(demos.actions, -demos.observations[:, 2:].clip(-2, 2))
    assert (demos.transitions, demos.notes) == (400, ())
    assert f"2 episodes, mean return {demos.mean_return:.1f}" in capsys.readouterr().out
    again = [record_demos(brake, gym.make(PENDULUM, g=3), episodes=2, seed=s) for s in (0, 1)]
    assert [one.digest() == demos.digest() for one in again] == [True, False]


@pytest.mark.parametrize(("algo", "env"), [("PPO", "CartPole-v1"), ("SAC", PENDULUM)])
def test_a_stable_baselines3_model(algo, env):
    import stable_baselines3

    model = getattr(stable_baselines3, algo)("MlpPolicy", env, seed=0, device="cpu")
    demos = record_demos(model, env, episodes=1)
    expected = model.predict(demos.observations, deterministic=True)[0]
    np.testing.assert_allclose(demos.actions, expected, atol=1e-5)


def test_a_recurrent_state_lasts_one_episode():
    class Counting:
        def predict(self, observation, state=None, episode_start=None):
            assert episode_start[0] == (state is None) and set(observation) == {
                *Reach.observation_space
            }
            count = 0 if state is None else state[0] + 1
            return [count / 100, 0], [count]

    demos = record_demos(Counting(), Reach, episodes=2)
    np.testing.assert_allclose(demos.actions[:, 0], np.tile(np.arange(37) / 100, 2), atol=1e-7)


def test_onnx_actions_in_another_range(tmp_path):
    path, out = linear_onnx(tmp_path / "m.onnx", obs=[[1], [0], [0]]), tmp_path / "d.npz"
    assert run(path, out, "--env", PENDULUM, "--action-range", "-1", "1") == 0
    demos = load_demos(out)
    np.testing.assert_allclose(demos.actions, 2 * demos.observations[:, :1], atol=1e-6)


def test_onnx_values_of_discrete_actions(tmp_path):
    path = linear_onnx(tmp_path / "m.onnx", obs=[[0, 0], [0, 0], [-1, 1], [0, 0]])
    demos = record_demos(path, "CartPole-v1", episodes=2)
    assert (demos.actions == (demos.observations[:, 2] > 0)).all() and demos.terminations == 2


def test_onnx_takes_a_dict_flat_or_by_key(tmp_path):
    flat = linear_onnx(tmp_path / "flat.onnx", obs=np.kron([[0.5], [-0.5], [0]], np.eye(2)))
    keyed = linear_onnx(tmp_path / "keyed.onnx", position=-np.eye(2) / 2, goal=np.eye(2) / 2)
    for path in (flat, keyed):
        demos = record_demos(path, Reach, episodes=1)
        goal, position, _ = np.hsplit(demos.observations, 3)
        np.testing.assert_allclose(demos.actions, (goal - position) / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("expert", "env", "message"),
    [
        (lambda _: [1, 2], PENDULUM, r"gave \[1.0, 2.0\], which is no action in Box"),
        (lambda _: None, PENDULUM, "gave nan"),
        (lambda _: 0.5, "CartPole-v1", "no action in Discrete"),
        (lambda _: 1 / 0, PENDULUM, "The expert failed: ZeroDivisionError"),
        (3, PENDULUM, "must be a function or have predict"),
        ("missing:act", PENDULUM, "Cannot import"),
    ],
)
def test_a_faulty_expert_leaves_no_file(expert, env, message, tmp_path):
    with pytest.raises(InputError, match=message):
        record_demos(expert, env, out=tmp_path / "d.npz")
    assert not [*tmp_path.iterdir()]


def test_the_command_names_the_cause(tmp_path, capsys):
    (tmp_path / "text.onnx").write_text("no model")
    wide = linear_onnx(tmp_path / "wide.onnx", obs=np.ones((4, 1)))
    for expert, out, flags, cause in (
        (tmp_path / "sac.zip", "d.npz", ["--env", PENDULUM], "never loaded"),
        (tmp_path / "text.onnx", "d.npz", ["--env", PENDULUM], "cannot be run as an ONNX model"),
        (wide, "d.npz", ["--env", PENDULUM], "has shape [1, 4], but the observation has 3"),
        (wide, "d.npz", [], "Give --env"),
        (wide, "text.onnx", ["--env", PENDULUM], "exists"),
    ):
        assert run(expert, tmp_path / out, *flags) == 1
        assert cause in capsys.readouterr().err
