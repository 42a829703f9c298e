"""Does the jobs that an endpoint answers. They run in this process, which keeps the API key."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing

from seedwise.backends.prompted.served_names import ServedNames
from seedwise.backends.prompted.served_runner import NoAnswerError, ServedModel
from seedwise.errors import SeedwiseError
from seedwise.executors.progress import Monitor
from seedwise.jobs.job import Job, Outcome, record_failure
from seedwise.jobs.runner import WorkerContext, finish, runner_for
from seedwise.jobs.signals import StoppedError
from seedwise.models.prompted.client import Client, EndpointError, RecipeError
from seedwise.spec.prompted_recipes import ServedRecipe


def execute(jobs: Sequence[Job], context: WorkerContext, monitor: Monitor) -> None:
    """Run the jobs one at a time, so that `concurrency` limits all requests to an endpoint."""
    folder, failed_runs = context.folder, dict[object, str]()  # by endpoint
    with ExitStack() as stack:
        _connect(jobs, context, monitor, stack)
        waiting = deque((job, True) for job in jobs)
        while waiting and not context.stop.is_set():
            job, is_first_try = waiting.popleft()
            model, recipe = context.loaded[job.run], _recipe(job)
            endpoint = recipe.endpoint, recipe.served_model, recipe.api_key_env
            if failed := failed_runs.get(endpoint) or model.failed_run:
                monitor.add_outcome(
                    record_failure(
                        folder, job, f"No request was sent for this run, since {failed} failed."
                    )
                )
                continue
            try:
                outcome = _run_job(job, context, monitor)
            except StoppedError:
                outcome = Outcome(run=job.run, state="interrupted")
            except SeedwiseError as error:
                if isinstance(error, NoAnswerError) and is_first_try:
                    waiting.append((job, False))  # another prompt may get answers by then
                    continue
                if isinstance(error, EndpointError):
                    failed_runs[endpoint] = job.name
                elif isinstance(error, RecipeError):
                    model.failed_run = job.name
                has_replies = folder.run(job.run).replies.exists()
                kept = " The replies so far are kept." if has_replies else ""
                outcome = record_failure(folder, job, f"{error}{kept}")
            monitor.add_outcome(outcome)


def _recipe(job: Job) -> ServedRecipe:
    assert isinstance(job.recipe, ServedRecipe)
    return job.recipe


def _connect(
    jobs: Sequence[Job], context: WorkerContext, monitor: Monitor, stack: ExitStack
) -> None:
    """Create one `ServedModel`, with its client, for each model. Store it under each run's id."""
    folder, models = context.folder, dict[tuple[str, str], ServedModel]()
    listed = folder.catalog().runs
    keys = {(run.id, run.name): (run.condition.model, run.condition.recipe) for run in listed}
    for job in jobs:
        # Another command may have taken the run out of the catalog meanwhile.
        key = keys.get((job.run, job.name), (job.name, job.run))
        if key not in models:
            current = (run for run in listed if run.condition.current)
            runs = [folder.run(run.id) for run in current if keys[run.id, run.name] == key]
            client = stack.enter_context(closing(Client(_recipe(job), context.stop)))
            names = ServedNames(folder.path, key[0], runs)
            models[key] = ServedModel(client, runs, names, monitor.say_once)
        context.loaded[job.run] = models[key]


def _run_job(job: Job, context: WorkerContext, monitor: Monitor) -> Outcome:
    """Bring the run up to date, after waiting for any other process that has locked it."""
    while True:
        steps = runner_for(job, context).steps()
        outcome = finish(steps, after_each=lambda: monitor.refresh([job]))
        if outcome.state != "busy":
            return outcome
        monitor.say_once(
            f"{job.name}: another process is working on this run. Waiting for that process."
        )
        if context.stop.wait(1):
            raise StoppedError
