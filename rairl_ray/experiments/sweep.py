"""An experiment's runs, and the jobs that are left to do in its folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ray.tune.search.sample import Domain

from rairl_ray import stopping
from rairl_ray.errors import InputError
from rairl_ray.experiments import packing, summary
from rairl_ray.experiments.experiment import Experiment
from rairl_ray.experiments.folder import (
    ExperimentFolder,
    create_folder,
    existing_folders,
    find_folders,
)
from rairl_ray.experiments.own_code import own_modules
from rairl_ray.experiments.planning import Planner, Run, digest
from rairl_ray.experiments.search import JobQueue, make_scheduler, make_searcher
from rairl_ray.experiments.trial import Job
from rairl_ray.experiments.variants import expand, search_spaces
from rairl_ray.experiments.workplace import Workplace
from rairl_ray.imports import import_object
from rairl_ray.settings import RETIRED, LoopOptions, PolicyOptions
from rairl_ray.storage.run_folder import find_model_folder

Resources = Mapping[str, float]


class Sweep:
    """Building one checks everything that can be checked without Ray."""

    def __init__(self, experiment: Experiment, resume: str | None) -> None:
        self.experiment = experiment
        self.stop = stopping.parse_stop(experiment.stop)
        self.scheduler = make_scheduler(experiment)
        self.adaptive = experiment.search_alg != "random"
        self._ranked_by = experiment.metric if self.scheduler or self.adaptive else None
        self._planner = Planner(experiment)
        # An adaptive search picks its own runs; these random ones then only check its space.
        planned = map(self._planner.plan, expand(experiment))
        self.runs = list({run.run_id: run for run in planned}.values())
        self._check()
        self._packed = stopping.counts_steps(self.stop) and not self._ranked_by
        self._restore = experiment.restore and find_model_folder(experiment.restore)
        search = ("scheduler", "scheduler_config", "search_alg", "metric", "mode", "restore")
        ids = sorted(run.run_id for run in self.runs)
        self._fingerprint = digest([ids, experiment.model_dump(include=set(search))])
        self._modules = tuple(own_modules())
        self._folder = self._find_folder(resume)
        for run in () if self._folder else self.runs:
            run.method.check_keys({key: None for key in RETIRED if key in run.identity})

    def bundles(self) -> list[list[dict[str, float]]]:
        return list({run.shape: run.bundles for run in self.runs}.values())

    def slots(self, resources: Resources) -> int:
        return packing.slots(self.runs[0], resources)

    def describe(self, resources: Resources, list_runs: bool) -> list[str]:
        packs = self._packs(resources)
        lines = summary.describe_packs(packs) if list_runs and not self.adaptive else []
        line = f"{self.experiment.name}: {summary.counted(len(self.runs), 'run')}"
        line += f" in {summary.counted(len(packs), 'trial')}"
        if steps := self._steps(self.runs[0]):
            seconds = packing.estimate_seconds(packs, steps, resources)
            cores = summary.counted(int(resources["CPU"]), "core")
            line += f", about {summary.duration(seconds)} on {cores}"
        return [*lines, f"{line}."]

    def open_folder(self) -> ExperimentFolder:
        if self._folder:
            print(f"Continuing {self._folder.path}.", flush=True)
        return self._folder or create_folder(
            self.experiment,
            fingerprint=self._fingerprint,
            stop=self.stop,
            definitions=self.experiment.definitions,
        )

    def queue(self, folder: ExperimentFolder, resources: Resources) -> tuple[JobQueue, int, int]:
        """The jobs that are left, how many trials they make, and how many steps."""
        if not folder.manifest()["packs"] and not self.adaptive:
            folder.add_packs(self._packs(resources))
        folder.stage_code(self._modules)
        folder.split_broken_packs()
        if folder.manifest()["stop"] != self.stop:
            for run in folder.runs():
                if run.info()["status"] == "finished":
                    run.update_info(status="pending")
            folder.update_manifest(stop=self.stop)
        packs = folder.manifest()["packs"]
        if any(len(pack) > 1 for pack in packs) and not self._packed:
            raise InputError("These runs train in packs, so they can only stop on a step count.")
        infos = {run.path.name: run.info() for run in folder.runs()}
        left = [
            p for p in packs if any(infos[i]["status"] not in ("finished", "stopped") for i in p)
        ]
        steps = self._steps(self.runs[0])
        if not self.adaptive:
            runs = {run.run_id: run for run in self.runs}
            jobs = [self._job(folder, [runs[run_id] for run_id in pack]) for pack in left]
            total = sum(self._steps(runs[run_id]) for pack in left for run_id in pack)
            return JobQueue(jobs), len(jobs), total
        trials = len(left) + max(0, self.experiment.num_samples - len(packs))
        return self._search(folder, infos, left), trials, trials * steps

    def _search(
        self, folder: ExperimentFolder, infos: dict[str, Any], left: list[list[str]]
    ) -> JobQueue:
        space, metric = search_spaces(self.experiment)[0], self.experiment.metric
        searched = {key: value for key, value in space.items() if isinstance(value, Domain)}
        searcher = make_searcher(self.experiment, searched, seed=len(infos))
        for run_id, info in infos.items():
            rows = folder.run(run_id).rows()
            if [run_id] not in left and rows[-1].get(metric) is not None:
                searcher.add_evaluated_point(info["proposal"], rows[-1][metric])

        def plan(proposal: dict[str, Any]) -> Run:
            return self._planner.plan({"seed": 0} | space | proposal)

        def job_for(proposal: dict[str, Any]) -> Job | None:
            run = plan(proposal)
            if folder.run(run.run_id).exists():
                return None
            folder.add_packs([[run]], proposal=proposal)
            return self._job(folder, [run])

        jobs = [self._job(folder, [plan(infos[run_id]["proposal"])]) for (run_id,) in left]
        return JobQueue(jobs, searcher, job_for)

    def _check(self) -> None:
        experiment = self.experiment
        if "://" in experiment.storage_path:
            raise InputError(
                f"Results go to a local or mounted folder, not {experiment.storage_path}."
            )
        if experiment.restore and self.runs[1:]:
            raise InputError("--restore starts one run from a checkpoint. A sweep takes --resume.")
        spaces = search_spaces(experiment)
        if self.adaptive and (spaces[1:] or "grid_search" in repr(spaces)):
            raise InputError("An adaptive search takes no grids or variants. Use 'choice' instead.")
        scoreless = any(not run.demos or run.demos.mean_return is None for run in self.runs)
        if scoreless and "score" in (*self.stop, self._ranked_by):
            raise InputError(
                "A score needs demonstrations with rewards. Use 'eval_return' instead."
            )

    def _find_folder(self, resume: str | None) -> ExperimentFolder | None:
        if resume is None:
            return None
        stop = {"stop": self.stop} if resume == "sweep" else {}
        edits = []
        for folder in find_folders(self.experiment, fingerprint=self._fingerprint, **stop):
            if not (edited := folder.edited_code(self._modules, self.experiment.definitions)):
                return folder
            edits.append(f"{folder.path}: {edited} has been edited since it started.")
        if resume == "runs" and edits:
            raise InputError(
                f"Cannot resume {edits[0]} Undo that, or leave out --resume to start afresh."
            )
        if edits:
            print(f"Not continuing {edits[0]}", flush=True)
        if resume == "runs" and (others := existing_folders(self.experiment)):
            raise InputError(
                f"Cannot resume {others[-1].path}: its settings or demonstrations differ from "
                "these. Only the stop may change. Leave out --resume to start afresh beside it."
            )
        return None

    def _packs(self, resources: Resources) -> list[list[Run]]:
        return (
            packing.make_packs(self.runs, resources) if self._packed else [[r] for r in self.runs]
        )

    def _steps(self, run: Run) -> int:
        if not run.method.iterates:
            return 0
        iteration = run.settings[LoopOptions].min_sample_timesteps_per_iteration
        return stopping.planned_steps(self.stop, iteration) or 0

    def _job(self, folder: ExperimentFolder, pack: list[Run]) -> Job:
        run, experiment = pack[0], self.experiment
        name = run.settings[PolicyOptions].regularizer
        own_code = {"regularizer": import_object(name)} if name.startswith("__") else {}
        return Job(
            folder=folder.path,
            run_ids=[member.run_id for member in pack],
            workplace=Workplace(Path.cwd(), run.env_files, self._modules, folder.code),
            given=ray.put((run.env, run.env_config, experiment.rllib | own_code)),
            stop=self.stop,
            ranked_by=self._ranked_by,
            checkpoints=experiment.checkpoint_config,
            restore=self._restore,
            bundles=run.bundles,
        )
