"""The AlgorithmConfig that all algorithms share."""

import logging
import os
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rairl_ray.errors import InputError, did_you_mean
from rairl_ray.methods import Method
from rairl_ray.rllib.learner import PackLearner
from rairl_ray.rllib.module import PolicyModule
from rairl_ray.rllib.runner import PackRunner

# The others are about RLlib's own episode and batch objects, which are not made here.
_CALLBACKS = (
    "on_algorithm_init",
    "on_train_result",
    "on_evaluate_start",
    "on_evaluate_end",
    "on_checkpoint_loaded",
    "on_env_runners_recreated",
)
# RLlib's own settings that work here as they do there. Changing any other one is refused.
_RLLIB_KEYS = (
    "num_cpus_per_env_runner",
    "custom_resources_per_env_runner",
    "custom_resources_for_main_process",
    "placement_strategy",
    "restart_failed_env_runners",
    "max_num_env_runner_restarts",
    "metrics_num_episodes_for_smoothing",
    "log_level",
    "log_sys_usage",
    "callbacks_class",
    *(f"callbacks_{name}" for name in _CALLBACKS),
)
# RLlib fills these in by itself.
_DERIVED_KEYS = ("_is_atari", "_is_frozen", "_per_module_overrides", "_validate_config")
_OTHER_KEYS = ("env", "env_config", "members", "import_paths", "algo_class", "simple_optimizer")


class _Shared:
    """Keeps demonstrations in memory out of the many copies that RLlib makes of a config."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class PackConfig(AlgorithmConfig):
    """Takes every setting in `docs/settings.md` through `training()` or as a dict key."""

    method: ClassVar[Method]

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.env_runner_cls = PackRunner
        self.log_sys_usage = False
        self.max_num_env_runner_restarts = 3
        self.delay_between_env_runner_restarts_s = 0
        self.env_runner_health_probe_timeout_s = 5
        # Weights travel with each sample call: RLlib's own sync can drop one.
        self._dont_auto_sync_env_runner_states = True
        self.broadcast_env_runner_states = False
        self.merge_env_runner_states = False
        # Each member's overrides. An ordinary run is a pack of one.
        self.members: list[dict[str, Any]] = [{}]
        self.import_paths: list[str] = []
        for key, value in self.method.fixed_defaults().items():
            setattr(self, key, value)

    def __setattr__(self, key: str, value: Any) -> None:
        if key == "demos" and not isinstance(value, str | os.PathLike | _Shared | None):
            value = value if _is_search_space(value) else _Shared(value)
        super().__setattr__(key, value)

    def training(self, **settings: Any) -> Self:
        if "train_batch_size_per_learner" in settings:
            settings["train_batch_size"] = settings.pop("train_batch_size_per_learner")
        # `update_from_dict` passes RLlib's own defaults for these through here.
        theirs = {key: settings.pop(key) for key in ("model", "optimizer") if key in settings}
        self.method.check_keys(settings)
        for key, value in settings.items():
            setattr(self, key, value)
        super().training(**theirs)
        return self

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        for key in config_dict:
            known = hasattr(self, self._translate_special_keys(key, warn_deprecated=False))
            # Tune adds keys of its own, which start with two underscores.
            if not known and not key.startswith("__"):
                self.method.check_keys({key: None})
        return super().update_from_dict(dict(config_dict))

    def given(self) -> dict[str, Any]:
        """The settings, without those that are left to their defaults."""
        defaults, values = self.method.fixed_defaults(), {}
        for key in self.method.keys:
            value = getattr(self, key)
            value = value.value if isinstance(value, _Shared) else value
            if value is not None and (defaults[key] is None or value != defaults[key]):
                values[key] = value
        if self.evaluation_interval is None:
            values["evaluation_interval"] = 0
        return values

    def rllib_overrides(self) -> dict[str, Any]:
        """RLlib's settings that were changed. Those that would be ignored are refused."""
        fresh = type(self)().get_state()
        changed = {
            key: value
            for key, value in self.get_state().items()
            if key not in (*self.method.keys, *_OTHER_KEYS, *_DERIVED_KEYS)
            and not key.startswith("__")
            and (key not in fresh or value != fresh[key])
        }
        for key in changed:
            if key not in _RLLIB_KEYS:
                hint = did_you_mean(key, self.method.keys)
                raise InputError(
                    f"'{key.lstrip('_')}' has no meaning for {self.method.name}.{hint}"
                )
        for name in _overridden_callbacks(self.callbacks_class):
            if name not in _CALLBACKS:
                raise InputError(
                    f"{self.method.name} would never call '{name}'. It calls "
                    f"{', '.join(_CALLBACKS)}. For steps and episodes, wrap the environment."
                )
        return changed

    def validate(self) -> None:
        if not self.in_evaluation:
            self.rllib_overrides()
            self.method.check(self.given())
        # RLlib warns every user of its current API that they are using it.
        logging.getLogger(AlgorithmConfig.__module__).addFilter(_is_news)
        super().validate()

    def get_default_learner_class(self) -> type[PackLearner]:
        return PackLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=PolicyModule)


def _overridden_callbacks(classes: Any) -> list[str]:
    return [
        name
        for kind in (classes if isinstance(classes, list | tuple) else [classes])
        for name, own in vars(RLlibCallback).items()
        if name.startswith("on_") and getattr(getattr(kind, "func", kind), name, own) is not own
    ]


def _is_news(record: logging.LogRecord) -> bool:
    return "on the new API stack!" not in record.getMessage()


def _is_search_space(value: Any) -> bool:
    return hasattr(value, "sampler") or (isinstance(value, dict) and "grid_search" in value)
