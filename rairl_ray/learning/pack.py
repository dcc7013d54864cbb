"""The learner of a pack: runs that differ only in numbers, and train as one set of tensors."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rairl_ray.demos import Demonstrations
from rairl_ray.errors import InputError, describe
from rairl_ray.learning.adam import Optimized
from rairl_ray.learning.cloning import clone
from rairl_ray.learning.compiling import compile_update
from rairl_ray.learning.fast_path import Execution, keep_freed_memory, without_denormals
from rairl_ray.learning.hyperparameters import Hyperparameters
from rairl_ray.learning.policy import PackPolicy
from rairl_ray.learning.reward import DiscriminatorReward
from rairl_ray.learning.sampler import Rollout
from rairl_ray.learning.standardizer import Standardizer, blocks
from rairl_ray.learning.streams import Stream, generator
from rairl_ray.learning.transitions import Replay, Transitions
from rairl_ray.learning.update import Draw, State, Update
from rairl_ray.settings import Settings
from rairl_ray.spaces import Spaces

# Random numbers are drawn for this many updates at a time.
_BLOCK = 50
# Rows are fetched for as many updates as make about this many numbers.
_GATHERED = 2**18


class Pack:
    def __init__(
        self, members: Sequence[Settings], spaces: Spaces, demos: Demonstrations | None = None
    ) -> None:
        keep_freed_memory()
        self.members, self.settings, self.spaces = members, members[0], spaces
        if self.settings.num_gpus and not torch.cuda.is_available():
            raise InputError("'num_gpus' is set, but torch finds no CUDA device.")
        self.device = torch.device("cuda" if self.settings.num_gpus else "cpu")
        self.hp = Hyperparameters.of(members, self.device)
        self.execution = Execution.choose(self.settings, self.device)
        self.eager_update = Update(spaces, self.settings, torch.float32)
        self._fast_update: Callable[..., Tensor] | None = None
        self.state = self._initial_state()
        self._average_actor = self.state.actor.weights.clone()
        self.updates = 0
        self.notice: str | None = None
        self.failures: dict[int, str] = {}

        self.standardizer = Standardizer.identity(spaces.observation_size)
        width = 2 * spaces.observation_size + spaces.action_size + 2
        self._demo_rows = torch.zeros(1, width, device=self.device)
        if demos is not None:
            self._take(demos)
        self.replay = Replay(len(members), width, self.settings.replay_capacity, self.device)

    def policy(self, weights: Tensor | None = None) -> PackPolicy:
        """A snapshot of the actors, or of other `weights` of their shape."""
        weights = self.state.actor.weights if weights is None else weights
        # A member that has failed stays in the pack, and must not upset its environments.
        snapshot = weights.cpu().nan_to_num(0, 0, 0)
        hidden = self.settings.actor_hidden
        return PackPolicy(self.spaces, hidden, self.standardizer, snapshot, self.hp.sparse.cpu())

    def average_policy(self) -> PackPolicy:
        """The run's result, which is steadier than the actor that samples."""
        return self.policy(self._average_actor)

    def clone_demos(self, adopt: bool) -> PackPolicy:
        """Clone the demonstrations. With `adopt`, learning starts from the clone."""
        demos = Transitions.from_rows(self._demo_rows, self.spaces.observation_size)
        actor = self.eager_update.actor
        weights = clone(actor, self.state.actor.weights, self.hp.sparse, demos, self.members)
        self.state.clone.copy_(weights)
        if adopt:
            self.state.actor.weights.copy_(weights)
            self._average_actor.copy_(weights)
            self.state.reward.weights.copy_(self._initial_reward(weights.cpu()))
        return self.policy(weights)

    def observe(self, rollout: Rollout) -> None:
        # Imitation never sees the environment's reward.
        rewards = np.zeros_like(rollout.rewards) if self.settings.reward_model else rollout.rewards
        checked = {"an observation": np.append(*rollout[:2], axis=-1), "a reward": rewards}
        for name, values in checked.items():
            for member in np.flatnonzero(~np.isfinite(values).all((1, 2))):
                self.failures.setdefault(int(member), f"the environment gave {name} of NaN or inf")
        self.replay.add(self._rows(*rollout[:3], rewards, rollout.terminated))

    @without_denormals()
    def learn(self, updates: int) -> dict[str, np.ndarray]:
        """Make `updates` updates, and return each metric's mean for each member."""
        results = []
        for draw in self._draws(updates):
            update = self._update_for(draw)
            results.append(update(self.state, self.hp, draw))
            self.updates += 1
        if not results:
            return {}
        # A young run changes fast, and its average must not lag behind.
        horizon = min(self.settings.policy_average, self.updates / 5)
        self._average_actor.lerp_(self.state.actor.weights, updates / max(updates, horizon))
        metrics = torch.stack(results).cpu().numpy()
        self._note_failures(metrics)
        return dict(zip(self.eager_update.metrics, metrics.mean(0).T, strict=True))

    def reward(self, member: int) -> DiscriminatorReward | None:
        if not self.settings.reward_model:
            return None
        weights = self.state.reward.weights[member : member + 1].cpu().clone()
        absorbing = self.state.absorbing_reward[member].item()
        settings = self.members[member]
        return DiscriminatorReward(self.spaces, settings, self.standardizer, absorbing, weights)

    def arrays(self, member: int) -> dict[str, np.ndarray]:
        """All of one member's tensors. The replay, which can fill the memory, is not a copy."""
        tensors = {name: tensor[member].clone() for name, tensor in self._tensors().items()}
        tensors["replay"] = self.replay.contents()[member]
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    def counters(self) -> dict[str, Any]:
        return {
            "members": len(self.members),
            "observation_mean": self.standardizer.mean.tolist(),
            "updates": self.updates,
            "replay_added": self.replay.added,
            "execution": vars(self.execution),
            "failures": {str(member): cause for member, cause in self.failures.items()},
        }

    def restore(self, arrays: Sequence[dict[str, np.ndarray]], counters: dict[str, Any]) -> None:
        saved = {name: torch.from_numpy(np.stack([a[name] for a in arrays])) for name in arrays[0]}
        for name, tensor in self._tensors().items():
            if tensor.shape != saved[name].shape:
                raise InputError(f"The checkpoint's '{name}' does not fit this config's networks.")
        if not np.allclose(counters["observation_mean"], self.standardizer.mean):
            raise InputError("The checkpoint was trained on other demonstrations.")
        if saved["replay"].shape[1] != min(counters["replay_added"], self.replay.capacity):
            raise InputError("The checkpoint's replay does not fit this 'replay_capacity'.")
        for name, tensor in self._tensors().items():
            tensor.copy_(saved[name])
        self.replay.restore(saved["replay"], counters["replay_added"])
        self.updates = counters["updates"]
        # A member that is restored on its own leaves its old pack's failures behind.
        failures = counters["failures"] if counters["members"] == len(self.members) else {}
        self.failures = {int(member): cause for member, cause in failures.items()}
        self.execution, self._fast_update = Execution(**counters["execution"]), None

    def _tensors(self) -> dict[str, Tensor]:
        named: dict[str, Tensor] = {}
        for name, value in self.state._asdict().items():
            if isinstance(value, Optimized):
                named |= {f"{name}.{part}": tensor for part, tensor in value._asdict().items()}
            else:
                named[name] = value
        return named | {"average_actor": self._average_actor}

    def _initial_state(self) -> State:
        update = self.eager_update
        actor = torch.stack(
            [
                update.actor.initial_weights(generator(m.seed, Stream.ACTOR), m.initial_std)
                for m in self.members
            ]
        )
        critics = torch.stack(
            [update.critics.initial_weights(generator(m.seed, Stream.CRITIC)) for m in self.members]
        )
        networks = (actor, critics, self._initial_reward(actor))
        actor_state, critic_state, reward_state = (
            Optimized.starting_at(weights.to(self.device)) for weights in networks
        )
        return State(
            actor_state,
            critic_state,
            reward_state,
            target_critics=critic_state.weights.clone(),
            clone=actor_state.weights.clone(),
            absorbing_reward=torch.zeros_like(self.hp.gamma),
            step=torch.zeros_like(self.hp.gamma),
        )

    def _initial_reward(self, actors: Tensor) -> Tensor:
        model = self.eager_update.reward_model
        if model is None:
            return torch.zeros(len(actors), 0)
        rngs = (generator(member.seed, Stream.REWARD) for member in self.members)
        return torch.stack(list(map(model.initial_weights, rngs, actors)))

    def _take(self, demos: Demonstrations) -> None:
        if self.settings.standardize_observations:
            self.standardizer = Standardizer.fit(demos.observations)
        terminated = demos.terminated.astype(np.float32)[:, None]
        codes, rewards = self.spaces.encode(demos.actions), np.zeros_like(terminated)
        mean, std = (
            torch.tensor(moment(codes[None, None], 2, np.float64), device=self.device).float()
            for moment in (np.mean, np.std)
        )
        self.hp = self.hp._replace(action_mean=mean, action_std=std)
        columns = (demos.observations, demos.next_observations, codes, rewards, terminated)
        self._demo_rows = self._demo_rows.new_empty(len(codes), self._demo_rows.shape[1])
        for rows in blocks(codes):
            self._demo_rows[rows] = self._rows(*(column[rows] for column in columns))

    def _rows(self, observations: np.ndarray, successors: np.ndarray, *rest: np.ndarray) -> Tensor:
        columns = (self.standardizer(observations), self.standardizer(successors), *rest)
        return torch.from_numpy(np.concatenate(columns, -1)).to(self.device)

    def _draws(self, updates: int) -> Iterator[Draw]:
        rngs = [generator(member.seed, Stream.UPDATES, self.updates) for member in self.members]
        for first in range(0, updates, _BLOCK):
            count = min(_BLOCK, updates - first)
            by_member = [self._random_numbers(rng, count) for rng in rngs]
            demo, slots, noise, mixing = (
                torch.from_numpy(np.stack(part, 1)).to(self.device)
                for part in zip(*by_member, strict=True)
            )
            demo = self._with_sequels(demo, 1, len(self._demo_rows))
            slots = self._with_sequels(
                slots, self.settings.num_envs_per_env_runner, len(self.replay)
            )
            size = max(1, _GATHERED // (slots[0].numel() * self._demo_rows.shape[1]))
            parts = (part.split(size) for part in (demo, slots, noise, mixing))
            for picked, replayed, *rest in zip(*parts, strict=True):
                demo_rows = torch.embedding(self._demo_rows, picked)
                yield from map(Draw, demo_rows, self.replay.gather(replayed), *rest)

    def _with_sequels(self, rows: Tensor, stride: int, length: int) -> Tensor:
        """From [update, member, row] to [update, step, member, row]."""
        ahead = stride * torch.arange(self.settings.n_step, device=self.device)
        return (rows.unsqueeze(1) + ahead.reshape(-1, 1, 1)) % length

    def _random_numbers(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, ...]:
        demo_rows, replay_rows = self.settings.demo_rows, self.settings.replay_rows
        noise_shape = (self.eager_update.noises, demo_rows + replay_rows, self.spaces.action_size)
        return (
            rng.integers(len(self._demo_rows), size=(count, demo_rows)),
            rng.integers(len(self.replay), size=(count, replay_rows)),
            rng.standard_normal((count, *noise_shape), np.float32),
            rng.random((count, demo_rows, 1), np.float32),
        )

    def _update_for(self, draw: Draw) -> Callable[..., Tensor]:
        if not self.execution.is_fast(self.updates):
            return self.eager_update
        if self._fast_update is None:
            dtype = torch.bfloat16 if self.execution.bfloat16 else torch.float32
            update = Update(self.spaces, self.settings, dtype)
            try:
                self._fast_update = compile_update(update, self.state, self.hp, draw)
            except Exception as error:
                cause = describe(error).splitlines()[0]
                self.notice = (
                    f"Training is slower: compiling needs g++ and Python's headers. {cause}"
                )
                logging.getLogger(__name__).warning(self.notice)
                self.execution = Execution(compile_after=None, bfloat16=False)
                return self.eager_update
        return self._fast_update

    def _note_failures(self, metrics: np.ndarray) -> None:
        """From metrics [update, member, metric]."""
        for update, member, metric in np.argwhere(~np.isfinite(metrics)):
            name, value = self.eager_update.metrics[metric], metrics[update, member, metric]
            at = self.updates - len(metrics) + update + 1
            self.failures.setdefault(int(member), f"{name} became {value} at update {at}")
        # A gradient can overflow in the last update, before any loss shows it.
        for name in ("reward", "critics", "actor"):
            for member in (~getattr(self.state, name).weights.sum(-1).isfinite()).nonzero():
                self.failures.setdefault(int(member), f"the {name} weights became NaN or inf")
