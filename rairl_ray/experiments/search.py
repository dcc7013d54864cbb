"""Which trial Tune runs next, and which it stops early."""

from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from rairl_ray.errors import InputError, describe
from rairl_ray.experiments.experiment import Experiment
from rairl_ray.experiments.trial import Job

_SCHEDULERS = {
    "fifo": tune.schedulers.FIFOScheduler,
    "asha": tune.schedulers.ASHAScheduler,
    "asynchyperband": tune.schedulers.ASHAScheduler,
    "hyperband": tune.schedulers.HyperBandScheduler,
    "medianstoppingrule": tune.schedulers.MedianStoppingRule,
}
# The keys of a row that a search can rank runs by.
_RESULTS = ("score", "eval_return", "success_rate", "held_out_error")
_METRICS = (*_RESULTS, "divergence_", "discriminator_", "critic_loss")


def make_scheduler(experiment: Experiment) -> Any:
    """None where every run goes on to its stop."""
    name = experiment.scheduler.lower().replace("_", "")
    if name not in _SCHEDULERS:
        raise InputError(
            f"The scheduler '{experiment.scheduler}' does not work here, where a run keeps its "
            "settings. Use FIFO, ASHA, HyperBand or MedianStoppingRule."
        )
    options = dict(experiment.scheduler_config)
    metric, mode = options.pop("metric", experiment.metric), options.pop("mode", experiment.mode)
    if not metric.startswith(_METRICS):
        raise InputError(
            f"Cannot rank runs by '{metric}'. Use {', '.join(_RESULTS)} or a divergence."
        )
    if (metric, mode) == ("held_out_error", "max"):
        raise InputError("A lower 'held_out_error' is better, so it needs 'mode: min'.")
    experiment.metric, experiment.mode = metric, mode
    if name == "fifo":
        return None
    if options.get("time_attr") == "num_env_steps_sampled_lifetime":
        options["time_attr"] = "env_steps"
    try:
        return _SCHEDULERS[name](metric=metric, mode=mode, **options)
    except (TypeError, ValueError, AssertionError) as error:
        raise InputError(f"'scheduler_config' does not fit. {describe(error)}") from error


def make_searcher(experiment: Experiment, space: dict[str, Any], seed: int) -> Searcher:
    try:
        searcher: Searcher = tune.create_searcher("optuna", seed=seed)
        searcher.set_search_properties(experiment.metric, experiment.mode, space)
    except (AssertionError, ImportError) as error:
        raise InputError("'search_alg: optuna' needs 'pip install optuna'.") from error
    except ValueError as error:
        raise InputError(f"Optuna cannot search this space. {describe(error)}") from error
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return searcher


class JobQueue(Searcher):
    """Hands out the waiting jobs, then whatever an adaptive searcher proposes."""

    def __init__(
        self,
        jobs: list[Job],
        searcher: Searcher | None = None,
        job_for: Callable[[dict[str, Any]], Job | None] | None = None,
    ) -> None:
        super().__init__()
        self._jobs, self._searcher, self._job_for = jobs, searcher, job_for
        self._proposed: set[str] = set()

    def suggest(self, trial_id: str) -> Any:
        if self._jobs:
            return {"job": self._jobs.pop(0)}
        if not (self._searcher and self._job_for):
            return Searcher.FINISHED
        # A search over few values proposes runs that exist; after many of those it is exhausted.
        for _ in range(100):
            if job := self._job_for(self._searcher.suggest(trial_id)):
                self._proposed.add(trial_id)
                return {"job": job}
            self._searcher.on_trial_complete(trial_id, error=True)
        return Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if self._searcher and trial_id in self._proposed:
            failed = error or not result or self._searcher.metric not in result
            self._searcher.on_trial_complete(trial_id, None if failed else result, failed)

    def get_state(self) -> dict[str, Any]:
        """The manifest holds what a resume needs."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        open(checkpoint_path, "wb").close()

    def __getstate__(self) -> dict[str, Any]:
        return {}
