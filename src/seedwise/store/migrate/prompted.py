"""Recognises the prompted runs of earlier releases, so that their paid replies are used again."""

from seedwise.spec.default_prompts import NLI_PROMPTS, nli_forms
from seedwise.spec.prompts import Prompt
from seedwise.store.folder import short_hash
from seedwise.store.prompt_records import Reply
from seedwise.store.records import RunRecord

EARLIER_NLI_PROMPTS = (
    nli_forms(
        "Text: {premise}\nStatement: {hypothesis}\n"
        "Going by the text alone, is the statement true? Reply CHOICES.\nReply:",
        "Yes Maybe No",
        "Yes No",
    ),
    nli_forms(
        'Take this as fact: "{premise}"\nJudge the claim "{hypothesis}" as CHOICES.\nJudgement:',
        "true uncertain false",
        "true false",
    ),
    nli_forms(
        "Decide whether the second passage follows from the first. Answer CHOICES.\n"
        "First: {premise}\nSecond: {hypothesis}\nDecision:",
        "yes possibly no",
        "yes no",
    ),
    nli_forms(
        "{premise}\n\nA reader of these lines concludes: {hypothesis}\n"
        "Is the reader CHOICES?\nThe reader is",
        "right guessing wrong",
        "right wrong",
    ),
    nli_forms(
        "Claim: {hypothesis}\nEvidence: {premise}\n"
        "On this evidence, mark the claim CHOICES.\nMark:",
        "True Unknown False",
        "True False",
    ),
    nli_forms(
        "Someone reports: {premise}\nCan we infer from the report that the following holds? "
        "{hypothesis}\nSay CHOICES:",
        "Yes Perhaps No",
        "Yes No",
    ),
    nli_forms(
        "Check a sentence against its source.\n\nSOURCE\n{premise}\n\nSENTENCE\n{hypothesis}\n\n"
        "In one word (CHOICES), the sentence is",
        "correct unclear wrong",
        "correct wrong",
    ),
    nli_forms(
        'Premise: "{premise}" Hypothesis: "{hypothesis}" '
        "Q: If the premise holds, does the hypothesis hold too (CHOICES)? A:",
        "yes maybe no",
        "yes no",
    ),
)


def is_earlier_default(form: Prompt) -> bool:
    return any(form in forms for forms in EARLIER_NLI_PROMPTS)


def earlier_defaults(prompts: list[list[Prompt]]) -> list[list[Prompt]]:
    """The default prompts, with each form for NLI as earlier releases worded it."""
    return [
        [old[new.index(form)] if form in new else form for form in forms]
        for forms, new, old in zip(prompts, NLI_PROMPTS, EARLIER_NLI_PROMPTS, strict=True)
    ]


def earlier_run_id(record: RunRecord) -> str:
    """The run's id in the releases before `SCORING`, which had no class-name prompts."""
    assert record.prompting is not None
    forms = [form for form in record.prompting.forms if not form.names_classes]
    prompting = short_hash(record.prompting.model_copy(update={"forms": forms}).model_dump())
    return short_hash(
        record.identity | {"settings": record.request_settings, "prompting": prompting}
    )


def may_be_outage(reply: Reply) -> bool:
    """Whether the reply is empty for no stated reason. An outage used to be stored like that."""
    return not (reply.text.strip() or reply.is_cut or reply.is_filtered)
