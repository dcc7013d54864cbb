"""Playing a saved policy: to evaluate it, to record demonstrations, or to film it."""

import os
import sys
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rairl_ray.bundled import bundled_expert
from rairl_ray.demos.write import write_episodes
from rairl_ray.engine.processor import use_threads
from rairl_ray.envs.episode import Episode
from rairl_ray.envs.make import choose_env, make_env
from rairl_ray.errors import InputError, describe
from rairl_ray.files import atomically, check_new, plain
from rairl_ray.merging import merged
from rairl_ray.networks.distributions import STD_RANGE
from rairl_ray.redaction import redacted
from rairl_ray.rollout.evaluation import score, success_rate
from rairl_ray.rollout.player import Played, Player
from rairl_ray.storage.models import load_policy
from rairl_ray.storage.run_folder import find_model_folder, read_task
from rairl_ray.streams import Stream

_DEFAULT_EPISODES = 10
_MAX_FRAMES, _FRAMES_PER_SECOND = 500, 25
_CANNOT_DRAW = "--video needs an environment that draws itself with render_mode 'rgb_array'."
_NO_SCREEN = " MuJoCo without a screen needs OSMesa (Debian's libosmesa6), or MUJOCO_GL=egl."


class Playback:
    def __init__(self, path: str, env: str | None, env_config: Any, seed: int) -> None:
        use_threads(1)
        folder = bundled_expert(path) or find_model_folder(path)
        self.policy, self._seed = load_policy(folder, seed), seed
        self.info = read_task(folder)
        self._env, stored = choose_env(self.info, env, folder)
        self._env_config = merged(stored, env_config or {})
        here, own = redacted([[self._env, self._env_config], [self.info.get("env"), stored]])
        self._same_task = here == own

    def play(
        self, episodes: int | None, steps: int | None, out: Path | None, render: bool = False
    ) -> list[Played]:
        limit = episodes or (steps or _DEFAULT_EPISODES)
        player = self._player(Stream.PLAYBACK, **({"render_mode": "human"} if render else {}))
        keep = out is not None
        batches = [(1, position) for position in range(limit)] if render else [(limit, 0)]
        played, taken = [], 0
        for one in (e for batch in batches for e in player.play(self.policy.pack, *batch, keep)):
            played.append(one)
            taken += len(one.rewards)
            if steps and taken >= steps:
                break
        player.close()
        if out:
            write_episodes(out, played, self._env)
        return played

    def record(self, episodes: int | None, out: Path, std: float | None) -> list[Played]:
        check_new(out)
        pack = self.policy.pack
        if std is not None:
            if pack.spaces.discrete or not STD_RANGE[0] <= std <= STD_RANGE[1]:
                low, high = STD_RANGE
                raise InputError(f"--std is for continuous actions, from {low:g} to {high:g}.")
            pack = replace(pack, weights=pack.weights.clone())
            pack.actor.set_std(pack.weights, std)
        choose = pack.typical_codes if std is None else pack.sampled_codes
        player = self._player(Stream.RECORDING)
        played = list(player.play(choose, episodes or _DEFAULT_EPISODES, keep_observations=True))
        player.close()
        write_episodes(out, played, self._env)
        return played

    def summarize(self, played: list[Played]) -> dict[str, Any]:
        returns = np.array([sum(one.rewards) for one in played])
        base = (self.info.get("baselines") if self._same_task else None) or {}
        result = {
            "return_mean": returns.mean(),
            "return_std": returns.std(),
            "episodes": len(played),
            "score": score(returns.mean(), base.get("random_return"), base.get("demo_return")),
            "clone_return": base.get("clone_return"),
            "clone_score": base.get("clone_score"),
        }
        if (rate := success_rate(played)) is not None:
            result |= {"success_rate": rate, "clone_success_rate": base.get("clone_success_rate")}
        return dict(plain(result))

    def write_video(self, path: Path) -> None:
        from PIL import Image

        if path.suffix.lower() != ".gif":
            raise InputError(f"--video writes a GIF, so {path} must end in .gif.")
        if sys.platform == "linux" and not os.environ.get("DISPLAY"):
            os.environ.setdefault("MUJOCO_GL", "osmesa")
        with self._drawing_env() as env:
            self.policy.pack.spaces.check_same(Episode(env).spaces, "policy")
            rate = env.metadata.get("render_fps") or _FRAMES_PER_SECOND
            every = max(1, round(rate / _FRAMES_PER_SECOND))
            frames: list[Image.Image] = []
            episode = Episode(env)
            episode.start(self._seed)
            while not episode.over and len(frames) < _MAX_FRAMES:
                if len(episode.actions) % every == 0:
                    frames.append(Image.fromarray(_render(env)).quantize(method=2))
                episode.step(self.policy.act_on_flat(episode.observation))
        with atomically(path) as temporary:
            more = {"append_images": frames[1:], "duration": 1000 * every / rate, "loop": 0}
            frames[0].save(temporary, "GIF", save_all=True, **more)

    def _drawing_env(self) -> Any:
        try:
            # Gymnasium warns of a mode that is not listed, and `_render` says it better.
            with warnings.catch_warnings(action="ignore"):
                return make_env(self._env, self._env_config | {"render_mode": "rgb_array"})
        except InputError as error:
            # If it fails without drawing too, that is the error to show.
            make_env(self._env, self._env_config).close()
            raise InputError(f"{_CANNOT_DRAW} {describe(error.__cause__ or error)}") from error

    def _player(self, stream: Stream, **options: Any) -> Player:
        player = Player(
            partial(make_env, self._env, self._env_config | options), [self._seed], stream
        )
        self.policy.pack.spaces.check_same(player.spaces, "policy")
        return player


def _render(env: Any) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = np.asarray(env.render())
    except NotImplementedError:
        raise InputError(f"{_CANNOT_DRAW} It has no render().") from None
    except Exception as error:
        advice = _NO_SCREEN if hasattr(env.unwrapped, "mujoco_renderer") else ""
        raise InputError(f"{_CANNOT_DRAW} {describe(error)}{advice}") from error
    if frame.ndim != 3 or frame.shape[-1] not in (3, 4):
        raise InputError(f"{_CANNOT_DRAW} Its render() gives no array of height x width x 3.")
    return frame[..., :3].astype(np.uint8)
