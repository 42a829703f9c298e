"""Whether an English text has a passive: a form of "be" or "get", and then a past participle.

This goes by word lists and no parser, so it misses a passive without its auxiliary ("the man seen
there"), and one whose subject comes between the two ("was it seen").
"""

from collections.abc import Sequence


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_AUXILIARIES = _word_set(
    "am is are was were be been being isn't aren't wasn't weren't i'm you're we're they're "
    "get gets got gotten getting"
)
_ADVERBS = _word_set(
    "not never also always often still now then just already all both each once ever even again "
    "first later soon sometimes well almost further thus therefore best no longer"
)
_NOT_ADVERBS = _word_set("family italy july ugly lovely friendly lonely silly holy likely")
_IRREGULAR = _word_set(
    "beaten begun bent bitten blown born borne bought bound bred broadcast broken brought built "
    "burnt cast caught chosen cut dealt done drawn driven dug eaten fed felt flown flung forbidden "
    "foreseen forgiven forgotten fought found frozen given grown heard held hidden hit hung hurt "
    "kept known laid led left lent lit lost made meant met mistaken mown overcome overheard "
    "overseen overtaken overthrown paid proven put read rebuilt rewritten ridden run rung said "
    "seen sent set sewn shaken shed shot shown shut slain sold sought sown spent split spoken "
    "spread spun stolen struck stung sung sunk swept sworn swung taken taught thought "
    "thrown told torn undertaken understood upheld withdrawn withheld woken won worn woven written"
)
_NOT_PARTICIPLES = _word_set(
    "red bed wed sled ted fred ned alfred mohammed ahmed hundred naked sacred wicked rugged ragged "
    "crooked beloved"
)
# These name a state, unless "by" follows.
_STATES = _word_set(
    "amazed amused annoyed ashamed based bored broken closed complicated concerned confused "
    "convinced covered crowded dedicated delighted depressed determined disappointed done dressed "
    "embarrassed engaged excited exhausted experienced filled finished frightened frozen "
    "frustrated gathered hurt interested involved limited lined located lost married obsessed "
    "parked perched pleased prepared qualified related relaxed retired satisfied scared seated "
    "shocked situated skilled sophisticated supposed surprised talented terrified thrilled tired "
    "worried"
)


def has_passive(words: Sequence[str]) -> bool:
    """Whether a list of lower-case words contains a passive."""
    for position, word in enumerate(words):
        is_auxiliary = word in _AUXILIARIES
        if not (is_auxiliary or word.endswith("'s")):  # 's may be "has", so it needs a "by"
            continue
        verb = position + 1
        while verb < len(words) and _is_adverb(words[verb]):
            verb += 1
        if verb < len(words) and _is_participle(words[verb]):
            has_agent = "by" in words[verb + 1 : verb + 2]
            if has_agent or (is_auxiliary and (word == "being" or words[verb] not in _STATES)):
                return True
    return False


def _is_adverb(word: str) -> bool:
    return word in _ADVERBS or (word.endswith("ly") and word not in _NOT_ADVERBS)


def _is_participle(word: str) -> bool:
    if word in _IRREGULAR:
        return True
    if word.endswith("eed"):
        return word in ("agreed", "freed", "guaranteed", "decreed")
    is_negated = word.startswith("un") and not word.startswith(("under", "uncover", "unload"))
    return word.endswith("ed") and word not in _NOT_PARTICIPLES and not is_negated
