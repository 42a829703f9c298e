"""Turns the prompted runs that lack a set into jobs."""

from collections.abc import Sequence

import pyarrow as pa

from seedwise.data.pairs import PairSet, as_pairs
from seedwise.jobs.job import Job, PreparedSet
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.prompted import client
from seedwise.models.prompted.questions import PromptTokenizer
from seedwise.planning import sizes
from seedwise.planning.conditions import Resolver
from seedwise.planning.prompted import PromptedRun
from seedwise.spec.recipe import recipe_of
from seedwise.store import files
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord


def lacking(folder: Folder, runs: Sequence[PromptedRun]) -> dict[PromptedRun, list[PairSet]]:
    """The sets that each run lacks, summed over all its names, under the first of them."""
    first: dict[str, PromptedRun] = {}
    sets: dict[PromptedRun, dict[str, PairSet]] = {}
    for planned in runs:
        run = folder.run(planned.entry.id)
        have = set() if run.record() is None else run.evaluated()
        if missing := {
            p.fingerprint: p for p in planned.condition.sets if p.fingerprint not in have
        }:
            sets.setdefault(first.setdefault(planned.entry.id, planned), {}).update(missing)
    return {planned: list(missing.values()) for planned, missing in sets.items()}


def require_askable(resolver: Resolver, runs: Sequence[PromptedRun]) -> None:
    """Raises if a model, its template, its answers, its length limit or its key will not do."""
    tokenizers: dict[object, PromptTokenizer] = {}
    for run in runs:
        condition = run.condition
        with resolver.error_context(f"models.{condition.model}"):
            if (checkpoint := condition.checkpoint) is None:
                client.require_ready(condition.recipe)
                continue
            if condition not in tokenizers:
                tokenizers[condition] = PromptTokenizer(
                    checkpoint.name, checkpoint.folder, condition.recipe.max_length
                )
            for form in run.prompting.forms:
                tokenizers[condition].questions(run.prompting, form, [("", "")])


class PromptedJobs:
    def __init__(self, folder: Folder) -> None:
        self._texts, self._written = folder.cache.resolve() / "texts", set[str]()

    def of_planned(self, runs: dict[PromptedRun, list[PairSet]]) -> list[Job]:
        """Runs of one checkpoint come together, since a worker keeps only the last one loaded."""
        jobs = [self.job(r.entry, r.record(), r.condition.checkpoint, runs[r]) for r in runs]
        starts = list(dict.fromkeys(job.start for job in jobs))
        return sorted(jobs, key=lambda job: starts.index(job.start))

    def job(
        self,
        entry: Run,
        record: RunRecord,
        checkpoint: Checkpoint | None,
        sets: Sequence[PairSet],
    ) -> Job:
        return Job(
            run=entry.id,
            name=entry.name,
            recipe=recipe_of(record.settings),
            labels=record.labels,
            tokenizer_folder=checkpoint.folder if checkpoint else self._texts,
            start=checkpoint and checkpoint.weights_folder,
            prompted=record,
            evaluate=[self._prepared(pairs) for pairs in sets],
            steps=sum(len(pairs.rows) for pairs in sets),
            is_small=sizes.is_small(checkpoint),
            memory=sizes.prompting_memory(checkpoint) if checkpoint else 0,
        )

    def _prepared(self, pairs: PairSet) -> PreparedSet:
        """Texts are written anew by each command, since a folder's cache may come from anyone."""
        path = self._texts / f"{pairs.fingerprint}.parquet"
        if pairs.fingerprint not in self._written:
            texts = as_pairs(pairs.rows)
            files.write_parquet(path, pa.Table.from_pandas(texts, preserve_index=False))
            self._written.add(pairs.fingerprint)
        return PreparedSet(
            on=pairs.on, fingerprint=pairs.fingerprint, labels=list(pairs.labels), encoded=path
        )
