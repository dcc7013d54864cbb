"""A run's policy and reward in a folder of their own."""

import logging
import shutil
import warnings
from pathlib import Path

import torch
from torch import Tensor

from rairl_ray.errors import InputError
from rairl_ray.files import PathLike, atomically, read_json, read_versioned, write_json
from rairl_ray.networks.distributions import Gaussian
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.storage.models import load_policy
from rairl_ray.storage.run_folder import find_model_folder

_COPIED = ("policy.*", "reward.*", "task.json")


def export(path: PathLike, out: Path) -> None:
    source = find_model_folder(path)
    policy = load_policy(source).pack
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not empty. Name a new folder with --out.")
    with atomically(out.absolute()) as folder:
        folder.mkdir()
        for file in (file for pattern in _COPIED for file in source.glob(pattern)):
            if file.suffix == ".json":
                # Written anew, since earlier releases stored secrets.
                data, version = read_versioned(file)
                write_json(folder / file.name, data | {"format_version": version})
            else:
                shutil.copyfile(file, folder / file.name)
        if (source / "state.json").exists():
            info = read_json(source / "state.json")
            kept = ("algo", "env", "env_config", "env_steps", "baselines")
            write_json(folder / "task.json", {key: info[key] for key in kept})
        _write_onnx(policy, folder / "policy.onnx")


class _RawPolicy(torch.nn.Module):
    """From flat, raw observations to mean actions, or to each discrete action's probability."""

    def __init__(self, policy: PackPolicy) -> None:
        super().__init__()
        self._policy = policy

    def forward(self, observations: Tensor) -> Tensor:
        policy, box = self._policy, self._policy.spaces.action
        mean, scale, clip = map(torch.from_numpy, vars(policy.standardizer).values())
        inputs = ((observations - mean) / scale).maximum(-clip).minimum(clip)
        distribution = policy.actor(policy.weights, inputs[None], policy.sparse)
        if not isinstance(distribution, Gaussian):
            return distribution.probs[0]
        low, high = (torch.tensor(bound.ravel()).float() for bound in (box.low, box.high))
        return low + (high - low) * (distribution.mean[0].tanh() + 1) / 2


def _write_onnx(policy: PackPolicy, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _RawPolicy(policy).eval(),
            (torch.zeros(2, policy.spaces.observation_size),),
            path,
            input_names=["observations"],
            output_names=["probabilities" if policy.spaces.discrete else "actions"],
            dynamic_shapes=({0: "batch"},),
            external_data=False,
            verbose=False,
        )
