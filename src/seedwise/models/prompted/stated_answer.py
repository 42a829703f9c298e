"""Finds the answer that a reply's text states.

Reasoning is removed first. Of the answers that remain, the most explicit kind decides:

1. an answer in a JSON field, in <answer> tags or in a LaTeX box;
2. an announced answer ("Answer: Yes", "the answer is no", "Actually, no.");
3. an answer that has a line to itself;
4. an answer that opens a clause or is bold ("Yes, because ...", "it is **false**");
5. an answer in a concluding sentence ("Therefore the claim is false.");
6. an answer in any other sentence ("The reader is wrong.").

Of kinds 1 and 2, the last answer counts. Of any other kind, two different answers leave the row
unanswered. An answer is not stated if it is negated, doubted, asked about or one of a list. The
rules know only English words.
"""
# ruff: noqa: RUF001 (replies have full-width punctuation)

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from seedwise.spec.prompts import Prompt

_CONTEXT = 300  # characters on each side of an answer that can bear on it


def _regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.DOTALL)


_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning|reflection|scratchpad|analysis)"
_OPENING = (
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|?>(?:analysis|thought)"
    r"|^analysis(?=(?-i:[A-Z]))"
)
_CLOSING = (
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>"
    r"|assistantfinal|<channel\|>"
)
# A cut reply lacks the closing tag, and a chat template may have written the opening tag.
_REASONING = [_regex(rf"(?:{_OPENING}).*?(?:{_CLOSING}|\Z)"), _regex(f"^.*(?:{_CLOSING})")]
# A small model may answer, and then make up the next question.
_NEXT_QUESTION = _regex(r"\n\s*(?:question|q|premise|text|statement|claim):")

_ANSWER_NOUN = (
    "answer|reply|response|verdict|decision|judge?ment|conclusion|result|choice|mark|output"
    "|prediction|label|class|classification|category|intent|topic|sentiment|rating|score"
)
_AFTER_ANSWER = (
    "because|since|as|given|based|according|due|here|overall|then|in|but|and|or|nor|rather"
    "|despite|whether|regarding|with re(?:spect|gard)|out of|stars?"
)
_CHOSEN = "is (?:the|my|correct|best)|fits"  # as in "B is correct"
_SUBJECT = "it|the|this|that|they|he|she|there|i|we|you|not"
_ADVERB = r"(?:\w+ly|very|most|more|quite|indeed|also|still|therefore|thus|then|just|to be)"
_LINK = (
    r"(?:\b(?:is|are|was|were|be|being|seems|appears|looks|sounds|like|as|say|choose|pick|select"
    r"|go with|towards?|under|into|about|has|expresses|conveys|shows|indicates|suggests|it|this"
    r"|(?:belongs|relates|related|refers|corresponds|points|assigned|it|this) to(?: the)?"
    rf"|{_ANSWER_NOUN})|['’](?:s|re))(?: {_ADVERB})*"
)
_CONCLUSION = r"\b(?:therefore|thus|hence|so|overall|conclu\w+|finally)\b"
_MARKUP = _regex(r"""[*_`"“”«»\[\]{}$#]|(?<!\w)['‘’]|['’](?!\w)|\\[a-z]+|\\|</?\w+>|<\|\w+\|>""")

# Each of these is matched against the words before an answer.
_TAGGED = _regex(r"(?:\\boxed\{(?:\\\w+\{)?|<(?:final_)?answer>)\W*$")
_LABELLED = _regex(rf"\b(?:{_ANSWER_NOUN}) ?[:：=—–\n-][\s>(-]*$")
_ANNOUNCED = _regex(
    rf"\b(?:{_ANSWER_NOUN})(?: (?:to|for|of|here)\b[^.,;:!?\n]{{0,60}}?)?"
    rf"(?: ?:| (?:is|would be|should be|must be|will be)(?: {_ADVERB})* ?[:,]?)[\s>(-]*$"
)
_FINAL = _regex(rf"(?:\b(?:actually|on second thought|correction)|{_CONCLUSION}) ?[,:]\s*$")
_ASIDE = _regex(
    r"\b(?:if|unless|otherwise|had)\b|\b(?:another|other|second|secondary|next|alternative|naive"
    rf"|possible)(?: \w+){{0,2}} (?:{_ANSWER_NOUN})(?: is| would be)?\W*$"
)
_JSON_FIELD = _regex(rf"""["'](?:final[_ ])?(?:{_ANSWER_NOUN})["']\s*:\s*["']?$""")
_DENIED = _regex(
    r"n['’]t\b|\b(?:not|no|never|neither|nor|cannot|unable|impossible|unlikely|unclear|hardly|doubt"
    r"|whether|if|what|assum\w+|suppose|may|might|could|partly|partially|than|instead of"
    r"|although|though|while|despite|at first|premise is|(?:wrong|incorrect|false) to)\b"
)
_LINKED = _regex(rf"(?:{_LINK}|\b(?:rate|give)\b.* an?) ?$")
_LINKED_ARTICLE = _regex(rf"{_LINK} an?(?: {_ADVERB})* $")
_CLAUSE_OPENING = _regex(rf"\W*(?:(?:{_ADVERB}|option) )*")
_LIST_ITEM = _regex(r"\W*(?:\d+[.)]\W*)?")
_SENTENCE_START = _regex(r"^.*[.!?\n。！？]")
_CLAUSE_START = _regex(r"^.*(?:[,;:(—–…，：]| - |\b(?:but|so|therefore|thus|hence)\b)")
# What a sentence quotes or reports may have a "not" that does not concern the answer.
_REPORTED = _regex(
    r"""["“][^"“”\n]+["”](?= is\b)|\b(?:claim|statement|hypothesis) that\b[^.\n]*(?= is\b)"""
)

# And these against the words after it.
_ENDS_PHRASE = _regex(rf" ?(?:$|[^\w ]|(?:{_AFTER_ANSWER}|{_ANSWER_NOUN}|{_CHOSEN})\b)")
_ENDS_CLAUSE = _regex(rf" ?(?:$|[^\w ]|(?:because|since|{_CHOSEN})\b)")
_WITHDRAWN = _regex(
    r"[\w ]*[?？]|\W*(?:wait\b|(?:is|would be) (?:not|wrong|incorrect)\b| or not\b)"
)
_SET_TO_FALSE = _regex(r" ?[:=] ?(?:no|false) ?(?:$|[^\w ])")  # as in {"spam": false}
_SECOND_THOUGHTS = _regex(r"\b(?:wait|hmm+|let me (?:think|check|see|re\w+))\b")
_LIST_GAP = _regex(r" ?(?:,? ?(?:or|and|nor|to|vs\.?|versus)|[/|]) ?")


class _Explicitness(IntEnum):
    TAGGED = 1
    ANNOUNCED = 2
    WHOLE_LINE = 3
    OPENS_CLAUSE = 4
    CONCLUDED = 5
    IN_SENTENCE = 6


@dataclass(frozen=True)
class StatedAnswer:
    """A mention of an answer in a reply: its class, and where it is in the text."""

    code: int  # a position in the prompt's classes
    start: int  # in the reply's text
    end: int


def stated_answer(text: str, prompt: Prompt, is_cut: bool = False) -> StatedAnswer | None:
    """Return the stated answer, if any. If `is_cut`, the text's last word may be incomplete."""
    text = without_reasoning(text)
    next_question = _NEXT_QUESTION.search(text, len(text) - len(text.lstrip()))
    if next_question and (first := _most_explicit(text[: next_question.start()], prompt, False)):
        return first
    return _most_explicit(text, prompt, is_cut)


def _most_explicit(text: str, prompt: Prompt, is_cut: bool) -> StatedAnswer | None:
    """Return the answer that is stated most explicitly. None if there is none, or a conflict."""
    by_kind: dict[_Explicitness, list[StatedAnswer]] = {}
    mentions = list(_find_mentions(text, prompt))
    listed = _mentions_in_lists(text, mentions) | _mentions_as_list_items(text, mentions)
    for mention in mentions:
        if mention not in listed and (kind := _explicitness(text, mention, is_cut)):
            by_kind.setdefault(kind, []).append(mention)
    if not by_kind:
        return None
    stated = by_kind[min(by_kind)]
    if min(by_kind) <= _Explicitness.ANNOUNCED:
        return stated[-1]
    return stated[0] if len({mention.code for mention in stated}) == 1 else None


def without_reasoning(text: str) -> str:
    """Replace reasoning with line breaks, so that positions in the text stay the same."""
    for pattern in _REASONING:
        text = pattern.sub(lambda reasoning: "\n" * len(reasoning[0]), text)
    return text


def _find_mentions(text: str, prompt: Prompt) -> Iterator[StatedAnswer]:
    wordings = tuple(tuple(prompt.wordings(label)) for label in prompt.classes)
    pattern, codes = _answers_pattern(wordings)
    for match in pattern.finditer(text):
        assert match.lastindex is not None
        yield StatedAnswer(codes[match.lastindex - 1], *match.span())


@lru_cache(maxsize=64)
def _answers_pattern(wordings: tuple[tuple[str, ...], ...]) -> tuple[re.Pattern[str], list[int]]:
    """Return a pattern for whole answers, longest first, and the class of each of its groups."""
    answers = [(wording, code) for code, group in enumerate(wordings) for wording in group]
    answers += [(wording.rstrip(".?!"), code) for wording, code in answers if wording.strip(".?!")]
    answers = sorted(dict.fromkeys(answers), key=lambda answer: -len(answer[0]))
    groups = "|".join(f"({_wording_pattern(wording)})" for wording, _ in answers)
    before = r"(?<![^\W_])(?<![^\W_][_'’-])(?<!\d[.,])"
    after = r"(?![^\W_]|[_'’-][^\W_]|(?<=\d)[.,]\d)"
    return re.compile(f"{before}(?:{groups}){after}", re.IGNORECASE), [code for _, code in answers]


def _wording_pattern(wording: str) -> str:
    """Return a pattern that matches one wording of an answer, but not its common other uses."""
    if wording.casefold() == "no":  # "no doubt" and "no evidence" are not the answer "no"
        return rf"no(?! +(?!(?:{_SUBJECT}|{_AFTER_ANSWER}|is)\b)\w)"
    if wording in ("A", "I"):  # nor is the article "a" the answer "A"
        return rf"(?-i:{wording})(?! +(?!(?:{_AFTER_ANSWER}|is|fits)\b)\w)|{wording}(?=\W*$)"
    if wording.isdecimal():  # "4/5" and "4 out of 5" state 4
        return rf"(?<!\d/)(?<!out of ){wording}"
    first, *rest = map(re.escape, re.split(r"(?<=\w)[\s_-]+(?=\w)", wording))
    if rest and first.casefold() in ("not", "non"):  # "it isn't spam" states "not spam"
        first = r"(?:not|non|\w+n['’]t)"
    return r"[ \\_-]+".join([first, *rest])  # Markdown writes an underscore after a backslash


def _mentions_in_lists(text: str, mentions: list[StatedAnswer]) -> set[StatedAnswer]:
    """Return the mentions in a list such as "Yes, Maybe or No" or "true/false"."""
    listed: set[StatedAnswer] = set()
    for later, earlier in zip(mentions[::-1], mentions[-2::-1], strict=False):
        gap = _strip_markup(text[earlier.end : later.start])
        goes_on = later in listed and gap.strip() == ","
        if earlier.code != later.code and (goes_on or _LIST_GAP.fullmatch(gap)):
            listed |= {earlier, later}
    return listed


def _mentions_as_list_items(text: str, mentions: list[StatedAnswer]) -> set[StatedAnswer]:
    """Return the mentions that start the lines of a reply that discusses each option in turn."""
    openers = set()
    for mention in mentions:
        before, after = _text_before_and_after(text, mention)
        is_discussed = re.match(r"[^\n]*\w", after) and not after.startswith(",")
        if is_discussed and _LIST_ITEM.fullmatch(before.rpartition("\n")[2]):
            openers.add(mention)
    return openers if len({mention.code for mention in openers}) > 1 else set()


def _text_before_and_after(text: str, mention: StatedAnswer) -> tuple[str, str]:
    before = text[max(0, mention.start - _CONTEXT) : mention.start]
    return before.lstrip(), text[mention.end : mention.end + _CONTEXT]


def _explicitness(text: str, mention: StatedAnswer, is_cut: bool) -> _Explicitness | None:
    """Return how explicitly this mention states an answer, or None if it does not state one."""
    answer = text[mention.start : mention.end]
    marked_before, marked_after = _text_before_and_after(text, mention)
    before, after = _strip_markup(_REPORTED.sub("it", marked_before)), _strip_markup(marked_after)
    sentence = _SENTENCE_START.sub("", before)
    clause = _CLAUSE_START.sub("", sentence)
    if (is_cut and marked_before and not marked_after.strip()) or _WITHDRAWN.match(after):
        return None
    if _TAGGED.search(marked_before) or _JSON_FIELD.search(marked_before):
        return _Explicitness.TAGGED
    is_complete = answer.casefold() in ("yes", "no")  # whatever follows, as in "Yes it does"
    if _DENIED.search(clause) or (_SET_TO_FALSE.match(after) and not is_complete):
        return None
    ends_phrase, ends_clause = is_complete or _ENDS_PHRASE.match(after), _ENDS_CLAUSE.match(after)
    is_announced = (
        (_LABELLED.search(before) and (ends_phrase or (answer[0].isupper() and ":" in sentence)))
        or (_ANNOUNCED.search(before) and ends_phrase)
        or (_FINAL.search(before) and ends_clause)
    )
    if is_announced and not _ASIDE.search(sentence):
        return _Explicitness.ANNOUNCED
    is_first_sentence = not re.search(r"\w", before.removesuffix(sentence))
    if is_cut and (not is_first_sentence or _SECOND_THOUGHTS.search(after)):
        return None  # the reply was still arguing, and may have been about to say otherwise
    if not re.search(r"\w", before.rpartition("\n")[2] + after.partition("\n")[0]):
        return _Explicitness.WHOLE_LINE
    is_bold = marked_before.endswith("**") and re.match(r"[.!]?\*\*", marked_after)
    opens_clause = _CLAUSE_OPENING.fullmatch(clause)
    if is_bold or (opens_clause and (is_complete or ends_clause)):
        return _Explicitness.OPENS_CLAUSE
    has_several_words = re.search(r"\w[ _-]\w", answer)  # so it is rarely there by accident
    is_named = answer[0].isupper() or answer.casefold() == "yes" or "_" in answer
    is_named |= bool(has_several_words and marked_before.endswith(('"', "“", "'", "`")))
    is_linked = _LINKED.search(clause)
    if not (
        (ends_phrase and (is_named or opens_clause or is_linked))
        or (has_several_words and is_linked)
        or _LINKED_ARTICLE.search(clause)
    ):
        return None
    is_conclusion = re.search(_CONCLUSION, sentence.lower())
    return _Explicitness.CONCLUDED if is_conclusion else _Explicitness.IN_SENTENCE


def _strip_markup(text: str) -> str:
    """Remove Markdown, JSON, LaTeX and HTML marks, and collapse spaces."""
    return re.sub(r"[^\S\n]+", " ", _MARKUP.sub(" ", text))
