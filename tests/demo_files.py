"""The same episodes in every format, written by the format's own library where it installs."""

import json
import os
import shutil
from functools import partial
from unittest import mock

import gymnasium as gym
import h5py
import numpy as np
import pandas as pd

LIMIT = 12


class Task(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gym.spaces.Box(-2, 2, (2,))


gym.register("DemoTask-v0", "demo_files:Task", max_episode_steps=LIMIT)
ENV = "DemoTask-v0"


def random_episodes(seed):
    """Those shorter than the limit terminate. Every value is exact in text and in float16."""
    rng = np.random.default_rng(seed)
    lengths = [rng.integers(2, LIMIT), LIMIT, *rng.integers(2, LIMIT + 1, rng.integers(1, 4))]
    return [
        {
            "observations": np.float32(rng.integers(-500, 500, (steps + 1, 3)) / 16),
            "actions": np.float32(rng.integers(-32, 33, (steps, 2)) / 16),
            "rewards": rng.integers(-9, 9, steps) / 4,
            "terminations": (np.arange(steps) == steps - 1) & (steps < LIMIT),
            "truncations": np.arange(steps) == LIMIT - 1,
        }
        for steps in lengths
    ]


def rows_of(episodes):
    rows = {key: np.concatenate([one[key] for one in episodes]) for key in episodes[0]}
    return rows | {
        "observations": np.concatenate([one["observations"][:-1] for one in episodes]),
        "next_observations": np.concatenate([one["observations"][1:] for one in episodes]),
        "dones": rows["terminations"] | rows["truncations"],
        "episode": np.repeat(range(len(episodes)), [len(one["actions"]) for one in episodes]),
        "step": np.concatenate([np.arange(len(one["actions"])) for one in episodes]),
    }


def frame_of(episodes):
    rows = rows_of(episodes)
    wide = {"obs": "observations", "action": "actions", "next_obs": "next_observations"}
    columns = {f"{name}_{i}": c for name, key in wide.items() for i, c in enumerate(rows[key].T)}
    rest = {"reward": rows["rewards"], "done": rows["dones"]}
    return pd.DataFrame({"episode": rows["episode"], "step": rows["step"], **columns, **rest})


def _npz(folder, **arrays):
    np.savez(folder / "demos.npz", **arrays)
    return folder / "demos.npz"


def _hdf5(folder, **arrays):
    with h5py.File(folder / "demos.h5", "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return folder / "demos.h5"


def _renamed(episodes, **names):
    rows = rows_of(episodes)
    return {name: rows[key] for name, key in names.items()}


def transitions_npz(folder, episodes):
    names = {"obs": "observations", "next_obs": "next_observations", "acts": "actions"}
    return _npz(folder, **_renamed(episodes, **names, rews="rewards", done="dones"))


def ragged_npz(folder, episodes):
    keys = ("observations", "actions", "rewards", "terminations")
    return _npz(folder, **{key: np.fromiter((e[key] for e in episodes), object) for key in keys})


def imitation_npz(folder, episodes):
    return _npz(
        folder,
        obs=np.concatenate([one["observations"] for one in episodes]),
        **_renamed(episodes, acts="actions", rews="rewards"),
        infos=np.array([{"function": os.system}]),
        terminal=np.ones(len(episodes), bool),
        indices=np.cumsum([len(one["actions"]) for one in episodes])[:-1],
    )


def imitation_folder(folder, episodes):
    import datasets

    names = {"obs": "observations", "acts": "actions", "rews": "rewards"}
    columns = {name: [one[key] for one in episodes] for name, key in names.items()}
    extra = {
        "infos": [["{}"] * len(one["actions"]) for one in episodes],
        "terminal": [True] * len(episodes),
    }
    datasets.Dataset.from_dict(columns | extra).save_to_disk(folder / "rollouts", num_shards=2)
    return folder / "rollouts"


def stable_baselines_npz(folder, episodes):
    arrays = _renamed(episodes, obs="observations", actions="actions", rewards="rewards")
    starts = np.array((rows_of(episodes)["step"] == 0).tolist(), object)
    return _npz(folder, **arrays, episode_starts=starts, episode_returns=np.zeros(len(episodes)))


def d4rl(folder, episodes):
    same = {key: key for key in ("observations", "next_observations", "actions", "rewards")}
    arrays = _renamed(episodes, **same, terminals="terminations", timeouts="truncations")
    return _hdf5(folder, **arrays, **{"infos/qpos": np.zeros(3), "metadata/algorithm": "SAC"})


def d3rlpy_1(folder, episodes):
    same = {key: key for key in ("observations", "actions", "rewards")}
    arrays = _renamed(episodes, **same, terminals="terminations", episode_terminals="dones")
    return _hdf5(folder, **{k: np.float32(v) for k, v in arrays.items()}, discrete_action=False)


def d3rlpy_2(folder, episodes):
    arrays = {"num_episodes": len(episodes)}
    for number, one in enumerate(episodes):
        arrays[f"observations_{number}"] = one["observations"][:-1]
        arrays[f"actions_{number}"] = one["actions"]
        arrays[f"rewards_{number}"] = one["rewards"][:, None]
        arrays[f"terminated_{number}"] = one["terminations"][-1]
    return _hdf5(folder, **arrays)


def minari(data_format, folder, episodes, env=ENV):
    import minari
    from minari.data_collector import EpisodeBuffer

    buffers = [EpisodeBuffer(id=number, **one) for number, one in enumerate(episodes)]
    with mock.patch.dict(os.environ, MINARI_DATASETS_PATH=str(folder)):
        minari.create_dataset_from_buffers("task-v0", buffers, env=env, data_format=data_format)
    return folder / "task-v0"


def rllib_json(folder, episodes):
    from ray.rllib.offline.json_writer import JsonWriter
    from ray.rllib.policy.sample_batch import SampleBatch

    names = {
        "obs": "observations",
        "new_obs": "next_observations",
        "eps_id": "episode",
        "t": "step",
    }
    flags = {"terminateds": "terminations", "truncateds": "truncations", "rewards": "rewards"}
    batch = SampleBatch(
        _renamed(episodes, **names, **flags), actions=rows_of(episodes)["actions"] / 2
    )
    writer = JsonWriter(str(folder / "out"), max_file_size=1, compress_columns=["obs", "new_obs"])
    for start in range(0, len(batch), 7):
        writer.write(batch[start : start + 7])
    return folder / "out"


def rllib_episodes(folder, episodes):
    import msgpack
    import msgpack_numpy
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    items = []
    for one in episodes:
        episode = SingleAgentEpisode()
        episode.add_env_reset(one["observations"][0])
        for step, action in enumerate(one["actions"]):
            flags = {"terminated": one["terminations"][step], "truncated": one["truncations"][step]}
            episode.add_env_step(
                one["observations"][step + 1], action / 2, one["rewards"][step], **flags
            )
            if step == 0:
                episode, first = episode.cut(len_lookback_buffer=1), episode
                items.append(first.to_numpy())
        items.append(episode)
    packed = [msgpack.packb(item.get_state(), default=msgpack_numpy.encode) for item in items]
    pd.DataFrame({"item": packed}).to_parquet(folder / "episodes.parquet")
    return folder / "episodes.parquet"


def rllib_columns(folder, episodes):
    from ray.rllib.utils.compression import pack

    rows = rows_of(episodes)
    columns = {
        "eps_id": [f"id{number}" for number in rows["episode"]],
        "obs": list(map(pack, rows["observations"])),
        "new_obs": list(map(pack, rows["next_observations"])),
        "actions": list(rows["actions"] / 2),
    } | _renamed(episodes, rewards="rewards", terminateds="terminations", truncateds="truncations")
    pd.DataFrame(columns).to_parquet(folder / "columns.parquet")
    return folder / "columns.parquet"


def csv_table(folder, episodes):
    frame_of(episodes).to_csv(folder / "demos.csv", index=False)
    return folder / "demos.csv"


def parquet_table(folder, episodes):
    frame_of(episodes).to_parquet(folder / "demos.parquet")
    return folder / "demos.parquet"


def text_files(folder, episodes):
    for role in ("observations", "actions", "rewards", "dones"):
        np.savetxt(folder / f"{role}.csv", rows_of(episodes)[role])
    return folder / "*.csv"


def file_per_episode(folder, episodes):
    for number, one in enumerate(episodes):
        np.savez(folder / f"episode_{number * 5}.npz", **one)
    return folder / "episode_*.npz"


def write_json(path, *values, **style):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(value, default=lambda array: array.tolist(), **style) for value in values)
    path.write_text("\n".join(lines))
    return path


def step_records(episodes):
    names = {"obs": "observations", "action": "actions", "next_obs": "next_observations"}
    rows = _renamed(episodes, **names, reward="rewards", done="dones")
    return [dict(zip(rows, step, strict=True)) for step in zip(*rows.values(), strict=True)]


def json_steps(folder, episodes):
    return write_json(folder / "demos.jsonl", *step_records(episodes))


def json_episodes(folder, episodes):
    return write_json(folder / "demos.json", {"version": 1, "episodes": episodes}, indent=1)


def lerobot(version, folder, episodes, **extra):
    """Version 2 has a table for each episode, and version 3 packs several into one."""
    names = {"observation.state": "observations", "action": "actions", "next.reward": "rewards"}
    names |= {"next.done": "dones", "episode_index": "episode", "frame_index": "step"}
    columns = _renamed(episodes, **names) | extra
    table = pd.DataFrame({name: list(values) for name, values in columns.items()})
    features = {name: {"dtype": str(values.dtype)} for name, values in columns.items()}
    features["observation.images.top"] = {"dtype": "video"}
    info = {"codebase_version": f"v{version}.0", "total_frames": len(table), "features": features}
    write_json(folder / "set/meta/info.json", info)
    for number, part in table.groupby(table["episode_index"] // (version - 1)):
        name = f"episode_{number:06}" if version == 2 else f"file-{number:03}"
        path = folder / f"set/data/chunk-{number // 2:03}/{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        part.to_parquet(path, index=False)
    return folder / "set"


def hdf5_groups(folder, pattern, episodes):
    return _hdf5(
        folder,
        **{
            f"{pattern.format(5 * number)}/{name}": array
            for number, episode in enumerate(episodes)
            for name, array in episode.items()
        },
    )


def robomimic(folder, episodes):
    def arrays(one):
        parts = {"eef": one["observations"][:, :2], "gripper": one["observations"][:, 2:]}
        return (
            {f"obs/{key}": part[:-1] for key, part in parts.items()}
            | {f"next_obs/{key}": part[1:] for key, part in parts.items()}
            | _renamed([one], actions="actions", rewards="rewards", dones="dones", states="step")
        )

    return hdf5_groups(folder, "data/demo_{}", [*map(arrays, episodes)])


def maniskill(folder, episodes):
    names = {"obs": "observations", "env_states/actors/cube": "observations"}
    names |= {"terminated": "terminations", "truncated": "truncations"}
    names |= {"actions": "actions", "rewards": "rewards"}
    hdf5_groups(folder, "traj_{}", [{n: one[key] for n, key in names.items()} for one in episodes])
    write_json(folder / "demos.json", {"env_info": {"env_id": ENV}, "episodes": [{"seed": 0}]})
    return folder


def zarr_buffer(version, folder, episodes):
    import zarr

    root = zarr.open_group(folder / "demos.zarr", mode="w", zarr_format=version)
    arrays = _renamed(episodes, state="observations", action="actions", reward="rewards")
    for name, array in (arrays | _renamed(episodes, terminated="terminations")).items():
        root.create_array(f"data/{name}", data=array, chunks=(16, *array.shape[1:]))
    root["meta/episode_ends"] = np.cumsum([len(one["actions"]) for one in episodes])
    return folder / "demos.zarr"


def zipped(writer, folder, episodes):
    (folder / "plain").mkdir()
    writer(folder / "plain", episodes)
    archive = shutil.make_archive(folder / "demos", "zip", folder, "plain")
    shutil.rmtree(folder / "plain")
    return archive


def npy_folders(folder, episodes):
    for number, episode in enumerate(episodes):
        (folder / f"take_{number}").mkdir()
        for name, array in episode.items():
            np.save(folder / f"take_{number}/{name}.npy", array)
    return folder


WITH_FINAL_OBSERVATIONS = {
    "minari_parquet": partial(minari, "parquet"),
    "zipped_arrays": partial(zipped, npy_folders),
    "minari_hdf5": partial(minari, "hdf5"),
    "minari_arrow": partial(minari, "arrow"),
    "arrays": lambda folder, episodes: rows_of(episodes),
    "data_frame": lambda folder, episodes: frame_of(episodes),
} | {
    writer.__name__: writer
    for writer in (
        *(transitions_npz, ragged_npz, imitation_npz, imitation_folder, d4rl, rllib_json),
        *(rllib_episodes, rllib_columns, csv_table, parquet_table, file_per_episode),
        *(json_steps, json_episodes, robomimic, maniskill),
    )
}
WRITERS = WITH_FINAL_OBSERVATIONS | {
    writer.__name__: writer for writer in (stable_baselines_npz, d3rlpy_1, d3rlpy_2, text_files)
}
WRITERS |= {f"lerobot_{version}": partial(lerobot, version) for version in (2, 3)}
WRITERS |= {f"zarr_{version}": partial(zarr_buffer, version) for version in (2, 3)}
WRITERS["zipped_zarr"] = partial(zipped, WRITERS["zarr_2"])


def assert_holds(demos, episodes, final_observations=True):
    rows = rows_of(episodes)
    known = ~rows["dones"] | final_observations
    assert demos.episodes == len(episodes)
    assert demos.transitions == known.sum()
    assert demos.mean_return == np.mean([one["rewards"].sum() for one in episodes])
    for name in ("observations", "actions", "next_observations"):
        np.testing.assert_array_equal(getattr(demos, name)[demos.has_successor], rows[name][known])
    ended = demos.observations[demos.terminated]
    np.testing.assert_array_equal(ended, rows["observations"][rows["terminations"]])
