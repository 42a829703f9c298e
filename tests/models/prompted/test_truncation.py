"""A server that drops the start of long prompts, as Ollama does, and servers that only seem to."""

import random
import re
from itertools import takewhile
from operator import eq

import pytest
from support.endpoints import client_of, endpoint, served, with_choice
from support.language_models import PROMPTS
from support.small_studies import frames, run, study

from seedwise.models.prompted.client import RecipeError


def count_tokens(messages):
    """About four bytes of English a token, and five tokens for each turn."""
    return [t for m in messages for t in [*"<<<>>", *re.findall(r" ?\S{1,4}", m["content"])]]


class Ollama:
    """Earlier messages go first (ollama/ollama, server/prompt.go), and then the first tokens.

    One long message is cut to the context (github.com/ollama/ollama/issues/10368) or, in later
    versions, to half of it plus two (issue 17427). Cached tokens are counted (pull 16428).
    """

    def __init__(self, context, halves=True, fingerprint="fp_ollama"):
        self.context, self.halves, self.fingerprint = context, halves, fingerprint

    def __call__(self, request):
        messages = request.body["messages"]
        while len(messages) > 1 and len(count_tokens(messages)) > self.context:
            messages = messages[1:]
        if (count := len(count_tokens(messages))) > self.context:
            count = self.context // 2 + 2 if self.halves else self.context
        return counting(count, system_fingerprint=self.fingerprint)


def counting(count, **body):
    return with_choice(body={"usage": {"prompt_tokens": count}} | body)


def chat(*lengths, word=" cat"):
    """Messages of exactly so many tokens, if the word is one token."""
    roles = ["user", "assistant"] * len(lengths)
    return [{"role": r, "content": word * (n - 5)} for r, n in zip(roles, lengths, strict=False)]


@pytest.mark.parametrize("fingerprint", ["fp_ollama", None])  # a proxy may remove it
@pytest.mark.parametrize("halves", [True, False])
@pytest.mark.parametrize(
    "too_long",
    [
        chat(2049),
        chat(9000),
        chat(2049, word="猫猫猫猫"),
        chat(*[200, 6] * 9, 195),
        chat(3000, 6, 200),
    ],
    ids=["by one token", "by far", "in another script", "by one example", "by all examples"],
)
def test_a_dropped_start_is_detected_and_the_advice_works(too_long, halves, fingerprint):
    ollama = Ollama(2048, halves, fingerprint)
    with endpoint(ollama) as server, client_of(server) as ask:
        for fitting in (chat(40), chat(1900), chat(*[200, 6] * 9, 40)):
            assert ask(fitting).text == "Open"
        with pytest.raises(RecipeError, match="dropped the start") as raised:
            ask(too_long)
        ollama.context = int(re.search(r"OLLAMA_CONTEXT_LENGTH=(\d+)", str(raised.value))[1])
        assert ask(too_long).prompt_tokens == len(count_tokens(too_long))


@pytest.mark.parametrize("lengths", [[2047], [2040], [1026], [1024], [1000, 6, 1042]], ids=str)
@pytest.mark.parametrize("halves", [True, False])
def test_a_prompt_that_just_fits_is_accepted(lengths, halves):
    with endpoint(Ollama(2048, halves)) as server, client_of(server) as ask:
        assert ask(chat(*lengths)).prompt_tokens == sum(lengths)


def test_ollama_never_gets_a_truncated_prompt_past_the_check():
    generator = random.Random(0)
    with endpoint(Ollama(600)) as server, client_of(server) as ask:
        for _ in range(60):
            messages = chat(*[30, 6] * 14, generator.randrange(10, 120))
            if len(count_tokens(messages)) <= 600:
                ask(messages)
            else:
                with pytest.raises(RecipeError):
                    ask(messages)


def uncached_only():
    """Counts only the tokens after the longest start that an earlier prompt had."""
    earlier = [[]]

    def count(messages):
        tokens = count_tokens(messages)
        cached = max(len([*takewhile(bool, map(eq, tokens, other))]) for other in earlier)
        earlier.append(tokens)
        return len(tokens) - cached

    return count


COUNTS = {
    "true": lambda messages: len(count_tokens(messages)),
    "very long tokens": lambda messages: len(count_tokens(messages)) // 4,
    # github.com/ollama/ollama/issues/5370
    "zero": lambda messages: 0,
    "none": lambda messages: None,
    "a small constant": lambda messages: 30,
    "a large constant": lambda messages: 2048,
    # github.com/ROCm/FastFlowLM/pull/729
    "uncached tokens": uncached_only(),
}


@pytest.mark.parametrize("fingerprint", ["fp_ollama", None])
@pytest.mark.parametrize("count", COUNTS.values(), ids=COUNTS)
def test_a_server_that_reads_everything_raises_no_alarm(count, fingerprint):
    def answer(request):
        return counting(count(request.body["messages"]), system_fingerprint=fingerprint)

    with endpoint(answer) as server, client_of(server) as ask:
        for word in (" cat", " кошк", "猫猫猫猫", "===="):
            for length in (150, 300, 151):
                assert ask([*chat(900, 6), *chat(length, word=word)]).text == "Open"


@pytest.mark.parametrize(("examples", "most_tests"), [(100, 0), (3000, 10)])
def test_a_hosted_model_gets_few_extra_requests(examples, most_tests):
    lengths = random.Random(0).choices(range(30, 400), k=100)
    with endpoint(Ollama(10**6, fingerprint=None)) as server, client_of(server) as ask:
        for length in lengths:
            ask(chat(examples, 6, length))
    assert len(server.asked) <= 100 + most_tests


def test_the_run_stops_stores_no_such_reply_and_goes_on_with_a_longer_context(tmp_path):
    rows = frames()["test"].head(4)
    rows.loc[2, "premise"] = "A long text. " * 300
    with endpoint(ollama := Ollama(512)) as server:
        model = served(server.url, prompts=PROMPTS, concurrency=1)
        spec = study({"lm": model}, train=[], data={"challenge": {"test": rows}})
        first, second = run(spec, tmp_path).problems
        (journal,) = tmp_path.glob("runs/*/replies.jsonl")
        assert len(journal.read_text().splitlines()) == 2 and "No request was sent" in second
        ollama.context = int(re.search(r"OLLAMA_CONTEXT_LENGTH=(\d+)", first)[1])
        assert not run(spec, tmp_path).problems
