"""What the 30 subcases of HANS (McCoy, Pavlick and Linzen 2019) test.

The readings of a failure follow the analysis in section 3.2.4 of Diender (2023).
"""

from typing import NamedTuple

from seedwise.analysis.text import words


class Subcase(NamedTuple):
    name: str
    failure: str  # what a model that fails it does


# The first letter is the heuristic; the second is e where the pair is entailed, n where it is not.
SUBCASES = {
    "le_relative_clause": Subcase(
        "Untangling a relative clause",
        "Cannot turn a relative clause back into a plain sentence about the noun it describes.",
    ),
    "le_around_prepositional_phrase": Subcase(
        "Across a prepositional phrase",
        "Loses the link between a subject and its verb when a prepositional phrase parts them.",
    ),
    "le_around_relative_clause": Subcase(
        "Across a relative clause",
        "Loses the link between a subject and its verb when a relative clause parts them.",
    ),
    "le_conjunction": Subcase(
        "The far conjunct",
        "Gives a role only to the conjunct next to the verb, though both have it.",
    ),
    "le_passive": Subcase(
        "Passive to active",
        "Does not see that a passive and its active say the same, with the nouns in other places.",
    ),
    "ln_subject/object_swap": Subcase(
        "Subject and object swapped",
        "Ignores word order: the same words pass as the same claim, whoever does what to whom.",
    ),
    "ln_preposition": Subcase(
        "Roles shuffled around a preposition",
        "Lets any noun near a prepositional phrase be the subject or the object.",
    ),
    "ln_relative_clause": Subcase(
        "Roles shuffled around a relative clause",
        "Mixes up who acts in the relative clause and who acts in the main one.",
    ),
    "ln_conjunction": Subcase(
        "Conjuncts made subject and object",
        'Takes two nouns joined by "and" to act on each other, though they share one role.',
    ),
    "ln_passive": Subcase(
        "Passive read as active",
        "Overlooks the passive, and takes the first noun for the one who acts.",
    ),
    "se_conjunction": Subcase(
        "The near conjunct",
        "Does not see that what holds for two joined nouns holds for each of them.",
    ),
    "se_adjective": Subcase(
        "Adjective dropped",
        "Does not see that a claim stays true when an adjective is left off its subject.",
    ),
    "se_understood_object": Subcase(
        "Object left unsaid",
        "Does not see that a claim stays true when an optional object is left out.",
    ),
    "se_relative_clause_on_obj": Subcase(
        "Relative clause dropped from the object",
        "Treats a relative clause on the object as needed, though it only adds detail.",
    ),
    "se_PP_on_obj": Subcase(
        "Prepositional phrase dropped from the object",
        "Treats a prepositional phrase on the object as needed, though it only adds detail.",
    ),
    "sn_NP/S": Subcase(
        "A clause's subject taken for an object",
        "Reads the noun after the verb as its object, though that noun begins a new clause.",
    ),
    "sn_PP_on_subject": Subcase(
        "Prepositional phrase on the subject",
        "Takes the noun before the verb for its subject, though a preposition governs that noun.",
    ),
    "sn_relative_clause_on_subject": Subcase(
        "Relative clause on the subject",
        "Takes the noun before the verb for its subject, though that noun ends a relative clause.",
    ),
    "sn_past_participle": Subcase(
        "A participle taken for the main verb",
        "Misses the unmarked passive, and so has a noun do what was done to it.",
    ),
    "sn_NP/Z": Subcase(
        "An object borrowed from the next clause",
        "Reads past the end of a clause, and gives its verb the next clause's subject as object.",
    ),
    "ce_embedded_under_since": Subcase(
        'Inside a "since" clause',
        'Does not know that "since", "because" and the like present their clause as true.',
    ),
    "ce_after_since_clause": Subcase(
        'After a "since" clause',
        "Doubts a main clause that the clause before it sets no condition on.",
    ),
    "ce_embedded_under_verb": Subcase(
        'Under a verb like "knew"',
        'Does not know that "knew", "forgot" and the like take what follows as fact.',
    ),
    "ce_conjunction": Subcase(
        'Clauses joined by "and"',
        'Does not see that "and" asserts both of its clauses.',
    ),
    "ce_adverb": Subcase(
        'After an adverb like "certainly"',
        "Reads doubt into an adverb that leaves the claim standing.",
    ),
    "cn_embedded_under_if": Subcase(
        'Inside an "if" clause',
        "Takes a condition for a statement that the condition holds.",
    ),
    "cn_after_if_clause": Subcase(
        'After an "if" clause',
        "Takes a main clause as true, though it rests on a condition that may not hold.",
    ),
    "cn_embedded_under_verb": Subcase(
        'Under a verb like "believed"',
        "Takes what someone said, hoped or believed for a fact.",
    ),
    "cn_disjunction": Subcase(
        'Clauses joined by "or"',
        'Reads "or" as "and", though it asserts neither clause alone.',
    ),
    "cn_adverb": Subcase(
        'After an adverb like "probably"',
        "Overlooks the adverb that withholds the claim.",
    ),
}

_PHRASES = ("in case", "whether or not", "of course", "without a doubt")


def deciding_word(subcase: str, premise: str) -> str | None:
    """The word that settles whether the clause is entailed; None outside the constituent cases."""
    found = words(premise)
    if not subcase.startswith("c") or not found:
        return None
    if subcase.endswith("junction"):
        return "or" if subcase == "cn_disjunction" else "and"
    if subcase.endswith("under_verb"):
        return found[found.index("that") - 1] if "that" in found else None
    opening = " ".join(found[:3]) + " "
    return next((phrase for phrase in _PHRASES if opening.startswith(phrase + " ")), found[0])
