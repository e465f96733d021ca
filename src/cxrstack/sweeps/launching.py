"""`cxrstack run -m`: a Hydra multirun over params.yaml, which leaves the repo's workspace alone."""

import importlib.util
import os
import re
import shlex
import sys
from contextlib import ExitStack

from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from cxrstack.config import short
from cxrstack.errors import UserError
from cxrstack.files import code_digest, digest, file_digest, read_json
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.closing import command_prefix
from cxrstack.pipeline.composing import CONF, in_one_line, key_of
from cxrstack.pipeline.project import PACKAGE
from cxrstack.pipeline.running import current_settings, settled
from cxrstack.sweeps.job import OUTCOME, Job
from cxrstack.sweeps.plan import Plan, label
from cxrstack.sweeps.ranking import Ranking
from cxrstack.sweeps.workspaces import SECRET, SWEEPS, Workspaces
from cxrstack.terminal import console, say
from cxrstack.tracking import SERVER_VARIABLE
from cxrstack.tracking.runs import Tracker

EXTRAS = {
    "optuna": ("optuna", "hydra_optuna_sweeper"),
    "ray": ("ray", "hydra_ray_launcher"),
    "submitit_local": ("slurm", "hydra_submitit_launcher"),
    "submitit_slurm": ("slurm", "hydra_submitit_launcher"),
}
MOST_LOCAL_JOBS = 4
DAY_IN_MINUTES = 24 * 60


def sweep(overrides: list[str]) -> None:
    current, plan = current_settings(), Plan.of(overrides)
    _check_plugins(plan)
    first = settled(current, plan.overrides(plan.first()))  # a slip is one error, not one a job
    title = ", ".join(map(short, plan.swept))
    key = digest(current, plan.settings, plan.option("hydra/sweeper"))
    folder = SWEEPS / f"{re.sub(r'[^A-Za-z0-9_.]+', '-', title)[:80]}-{key[:6]}"
    tracker = Tracker()
    with ExitStack() as held:
        workspaces = held.enter_context(Workspaces.of_this_repo(current, folder))
        data = file_digest(workspaces.split(first) / artifacts.DATASET)
        run = held.enter_context(
            tracker.run(f"sweep of {title}", digest(key, data, code_digest(PACKAGE)))
        )
        _launch(Job(plan, workspaces, folder.absolute(), run.id))
        files = sorted(folder.glob(f"*/{OUTCOME}"), key=lambda file: int(file.parent.name))
        outcomes = list(map(read_json, files))
        failures = [f"{label(o['choice'])} failed: {o['error']}" for o in outcomes if "error" in o]
        if not (scored := [outcome for outcome in outcomes if "error" not in outcome]):
            raise UserError(f"Every job failed. {failures[0]}")
        ranking = Ranking(scored, first.seed)
        run.log_files(ranking.write(folder))
        run.tag("winner", label(ranking.winner))
        run.log_figures({"best_holdout_score": float(ranking.table.score.iloc[0])})
    console.print("", ranking.shown(), "", soft_wrap=False)
    command = command_prefix() + shlex.join(["cxrstack", "run", *plan.overrides(ranking.winner)])
    say("\n".join([*failures, *ranking.warnings(), f"The table and its plot are in {folder}."]))
    say(f"Make the winner the current experiment, without training it again:\n  {command}")
    sys.exit(int(bool(failures)))


def _launch(job: Job) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # or Ray uploads the whole repo
    folder = QuotedString(str(job.folder), Quote.single).with_quotes()
    quiet = ["hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null"]
    defaults = [*quiet, *_defaults(job.plan), f"hydra.sweep.dir={folder}"]
    own = {key_of(text): text for text in [*defaults, *job.plan.hydra.values()]}
    # Out of its context again, since a job in this process composes its own settings.
    with initialize_config_dir(str(CONF.absolute()), "sweep", version_base="1.3"):
        hydra = GlobalHydra.instance().hydra
    assert hydra
    try:
        hydra.multirun(None, job, [*own.values(), *job.plan.stand_ins()])
    except (HydraException, OmegaConfBaseException) as error:
        raise in_one_line(error) from error


def _defaults(plan: Plan) -> list[str]:
    launcher, defaults = plan.option("hydra/launcher"), []
    searching = plan.option("hydra/sweeper") == "optuna"
    if searching:  # seeded, so that a search that is started again takes the same path
        defaults += ["hydra.sweeper.direction=maximize"]
        if plan.option("hydra/sweeper/sampler") != "grid":
            defaults += ["++hydra.sweeper.sampler.seed=0"]
        defaults += [] if launcher else ["hydra.sweeper.n_jobs=1"]
    # A network takes every core by itself, and a meta-learner only one.
    light = all(key.startswith(("meta.", "select.")) for key in plan.swept)
    if launcher == "joblib" or (light and not launcher and not searching):
        jobs = min(os.cpu_count() or 1, MOST_LOCAL_JOBS)
        defaults += ["hydra/launcher=joblib", f"hydra.launcher.n_jobs={jobs}"]
    if launcher == "ray":  # the launcher's own default is refused by a cluster that is running
        defaults += ["++hydra.launcher.ray.init.object_store_memory=null"]
    if launcher.startswith("submitit"):
        defaults += [f"hydra.launcher.timeout_min={DAY_IN_MINUTES}"]
    return defaults


def _check_plugins(plan: Plan) -> None:
    launcher = plan.option("hydra/launcher")
    for name in EXTRAS.keys() & {launcher, plan.option("hydra/sweeper")}:
        extra, module = EXTRAS[name]
        if not importlib.util.find_spec(f"hydra_plugins.{module}"):
            raise UserError(
                f"{name} is not installed: add its extra, as in `uv run --extra {extra} …`."
            )
    address = plan.option("hydra.launcher.ray.init.address") or os.environ.get("RAY_ADDRESS")
    if launcher == "ray" and address in (None, "null", "local"):
        # One that Ray started here would listen on the network, and look for a cloud to report.
        raise UserError(
            "No Ray cluster is named: set RAY_ADDRESS, or for this machine alone use "
            "hydra/launcher=joblib."
        )
    if launcher == "ray" and SECRET.search(os.environ.get(SERVER_VARIABLE, "")):
        raise UserError(
            f"{SERVER_VARIABLE} holds a password, which is not sent to Ray's nodes: take it out, "
            "and set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD on each."
        )
    on_nodes = launcher in ("ray", "submitit_slurm")
    if on_nodes and not os.environ.get(SERVER_VARIABLE, "").startswith(("http://", "https://")):
        raise UserError(
            "Several nodes cannot share MLflow's SQLite file: start `mlflow server`, and set "
            f"{SERVER_VARIABLE} to its address."
        )
