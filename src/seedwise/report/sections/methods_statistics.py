"""The methods text's paragraph on statistics. It names only the methods that the report used."""

from collections.abc import Container, Iterator
from itertools import combinations

from seedwise.analysis.intervals import CROSS_VALIDATION_FACTOR
from seedwise.analysis.thresholds import DEFAULT_CONFIDENCE
from seedwise.metrics import ACCURACY, ECE
from seedwise.report.context import Context
from seedwise.report.references import Citations
from seedwise.report.sections.confidence import calibration_table
from seedwise.report.sections.methods_conditions import name_conditions, whole_list
from seedwise.results import interim, settle
from seedwise.results.comparisons import Side, shared_by_seeds
from seedwise.results.interim import InterimAnalysis
from seedwise.results.set_matching import match_groups
from seedwise.results.table import Record, grouped
from seedwise.results.view import Group, Result
from seedwise.tables.stress import describe_edits, select_stress_tests


def paragraph(study: Context, shown: Container[str], cite: Citations) -> str:
    results = [(row, study.result(row)) for row in study.scores]
    sentences = list(_describe_intervals(study, [result for _, result in results], cite))
    if "comparisons" in shown:
        sentences += _describe_comparisons(study, results, cite)
    analyses = interim.latest_analyses(study.view)
    sentences += [_describe_design(study, analysis) for analysis in analyses if analysis.rows]
    return " ".join([*sentences, *_describe_further_analyses(study, shown, cite)])


def _describe_intervals(study: Context, results: list[Result], cite: Citations) -> Iterator[str]:
    interval = {
        "log": "a 95% interval that is symmetric on a logarithmic scale",
        "wilson": f"a 95% score interval{cite('wilson1927')}",
    }.get(study.metric.interval, "a 95% interval")
    if any(result.seeds > 1 for result in results):
        yield (
            f"We report {study.measure} as the mean over runs, with {interval}. The interval adds "
            "the variance between runs to that due to the sample of test examples, and uses "
            f"Student's t with approximate degrees of freedom{cite('satterthwaite1946')}."
        )
    else:
        yield f"We report {study.measure} with {interval}."
    if any(result.seeds == 1 for result in results):
        yield "For a single run, the interval covers only the sample of test examples."
    if any(result.is_cross_validated for result in results):
        yield (
            "For cross-validated scores, the variance due to examples is multiplied by "
            f"{CROSS_VALIDATION_FACTOR}, since the folds' models share training rows."
        )
    for clause, groups in grouped(study.groups, _describe_factor).items():
        if clause:
            yield f"For {name_conditions(study, groups)}, {clause}."
    if study.metric.method:
        yield study.metric.method
    if clusters := [row["cluster"] for row in study.scores if row["cluster"]]:
        yield f"Examples that share a value of {whole_list(clusters, 'or')} count as one cluster."


def _describe_factor(group: Group) -> str | None:
    factors = [run.factor for run in group.runs if run.factor]
    if len({factor.level for factor in factors}) < 2:
        return None
    if group.is_prompted and factors[0].crossed:
        return "the prompt and the draw of examples are crossed random factors"
    if group.is_prompted:
        return f"the {group.condition.prompt_noun} is a random factor, in the seed's place"
    if factors[0].crossed:
        return f"{factors[0].name} and seed are crossed random factors"
    return f"runs that share a {factors[0].name} count as one observation"


def _tests_used(study: Context, results: list[tuple[Record, Result]]) -> list[str | None]:
    """Name each comparison's test: "exact", or else what its paired seeds share, or None."""
    baselines, tests = study.baseline_groups, list[str | None]()
    rivals = {g: [b for _, b in match_groups([g], baselines)] for g in study.groups}
    for same_set in grouped(results, lambda pair: pair[0]["on"]).values():
        for (row, a), (_, b) in combinations(same_set, 2):
            if baselines and b.group not in rivals[a.group] and a.group not in rivals[b.group]:
                continue
            is_plain = not (row["cluster"] or a.is_cross_validated or b.is_cross_validated)
            if a.seeds == b.seeds == 1 and is_plain and study.metric is ACCURACY:
                tests.append("exact")
            else:
                tests.append(shared_by_seeds(Side(study.query, [a]), Side(study.query, [b])))
    return tests


def _describe_comparisons(
    study: Context, results: list[tuple[Record, Result]], cite: Citations
) -> Iterator[str]:
    tests = _tests_used(study, results)
    if t_tests := [test for test in tests if test != "exact"]:
        yield "We compared models by a t test on these sources of variance, with examples paired."
        if any(t_tests):
            shared = whole_list(filter(None, t_tests), "or")
            yield f"We also paired the seeds where they gave two models the same {shared}."
    if "exact" in tests:
        yield f"We compared two single runs by McNemar's exact test{cite('mcnemar1947')}."
    if len(tests) < 2:
        yield "We call a difference significant if p is below 0.05."
        return
    family = f"the comparisons with {study.baseline}" if study.baseline else "all pairs of models"
    family += " on all sets together" if len({row["on"] for row, _ in results}) > 1 else ""
    yield (
        f"We adjusted p over {family} by Holm's method{cite('holm1979')}, and call a difference "
        "significant if the adjusted p is below 0.05."
    )


def _describe_design(study: Context, analysis: InterimAnalysis) -> str:
    design = analysis.design
    alphas = [f"{level.alpha:.3g}" for level in analysis.levels.values()]
    margin = f", or lay within a margin of {design.margin:g}" if design.margin else ""
    shared = f", each shared among {len(design.rows)} comparisons" if len(design.rows) > 1 else ""
    pairs = (
        f"{name_conditions(study, [a])} and {name_conditions(study, [b])}"
        for a, b, _ in analysis.rows
    )
    sets = whole_list(row.on for row in design.rows)
    fixed = [group for group in analysis.groups if not analysis.adds_seeds(group)]
    whole = fixed and (
        f" No seed changes {name_conditions(study, fixed)}, so every analysis used the same runs."
    )
    levels = ", ".join(alphas[:-1]) + " and " * (len(alphas) > 1) + alphas[-1]
    interim_dof = " At an interim analysis, t had at most the seeds' own degrees of freedom."
    return (
        "In a sequential design, we added seeds until the interval for the difference between "
        f"{whole_list(pairs, 'and between')} on {sets} excluded zero{margin}, or the final "
        f"analysis was reached. Analyses were planned at {whole_list(analysis.levels)} seeds "
        f"{design.whose_seeds}, with two-sided levels of "
        f"{levels}{shared}.{whole or ''}{interim_dof if len(alphas) > 1 else ''} "
        f"{settle.describe_progress(study.view, analysis)} This test is not adjusted together with "
        "the others; in other tests between these models, p is scaled to the level of the analysis "
        "before adjustment."
    )


def _has_temperatures(study: Context) -> bool:
    """Return whether the table has a temperature, or else the finding cross-validates one."""
    table = calibration_table(study)
    return any(row["temperature"] or row["verdict"] for row in table.records_with("ece"))


def _describe_further_analyses(
    study: Context, shown: Container[str], cite: Citations
) -> Iterator[str]:
    """Describe the methods of the other sections that the report has."""
    if "hans" in shown:
        yield "For HANS we also give intervals that are clustered by template."
    if "stress" in shown:
        yield (
            f"We also scored the runs under stress tests{cite('naik2018')}: "
            f"{describe_edits(select_stress_tests(study.query))} The interval for each drop is "
            "paired by row and by seed, and is not adjusted for the number of drops."
        )
    varied = [run for run in study.runs if run.condition.role == "varied"]
    if "variance" in shown and varied:
        yield (
            f"To split the variance between seeds into its sources, we trained {len(varied):,} "
            "further runs in which each source had its own seed. The scores leave these runs out."
        )
    if "datamap" in shown:
        yield (
            f"Data maps{cite('swayamdipta2020')} take each training row's probabilities from the "
            "training steps themselves, over all epochs and seeds."
        )
    if "confidence" in shown and study.metric is not ECE:  # its own sentence has the bins
        yield "Calibration error uses ten bins of equal width."
    if "confidence" in shown and _has_temperatures(study):
        yield (
            "For temperature scaling, we minimised each run's log loss on rows other than those "
            f"on which the temperature is judged{cite('guo2017')}."
        )
    if "thresholds" in shown:
        yield (
            "We accepted a run's threshold only if the one-sided Clopper–Pearson lower bound"
            f"{cite('clopper1934')} met the goal with {DEFAULT_CONFIDENCE:.0%} confidence, and "
            "judged any such threshold on other rows."
        )
        if any(condition.chosen for condition in study.catalog.conditions if condition.current):
            yield (
                "Where the rows that chose a threshold had also chosen among a known number of "
                "epochs or search trials, we applied a Bonferroni correction for that number."
            )
    if "cost" in shown:
        yield (
            "Times leave out loading the model, and include computing any embeddings. We compare "
            "times only if they come from the same hardware."
        )
    if "agreement" in shown:
        yield (
            f"We measured the agreement between runs by kappa{cite('fleiss1971')}, error "
            f"overlap{cite('diender2023')} and error consistency{cite('geirhos2020')}."
        )
