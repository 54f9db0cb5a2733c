"""Decides which language an utterance is written in, from what a model says of its sound.

Whisper writes in the language that it is told, whatever is spoken: it translates, or makes up a
fluent sentence. But it also takes one word on a bad line for any language at all. So the call's
language gives way only to good evidence, and to one that the call does not expect only if the
words in it are sure too. `benchmarks/speech/languages.py` measures these limits.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from trunkline.contracts.wire import RECOGNIZER_RATE_HZ
from trunkline.inference.recognizers.interfaces import Decoded, Detection, Query
from trunkline.media.audio.pcm import Samples

# The least length includes the 0.4 s of quiet that a gateway leaves around speech.
_EXPECTED_S, _EXPECTED_CHANCE, _EXPECTED_ODDS = 1.3, 0.3, 5
_FOREIGN_S, _FOREIGN_CHANCE, _FOREIGN_ODDS = 1.8, 0.45, 9
_DOUBTED_CHANCE, _DOUBTED_ODDS = 0.35, 3  # where another model has found no sure words already
TRANSLATED_LOGPROB, MADE_UP_LOGPROB = -0.3, -0.6
"""Below these, words may be a multilingual model's translation, or any model's invention."""
_DOUBTFUL_LETTERS, _SETTLED_CHANCE = 10, 0.5
_TOLD_CHANCE = 0.01


def detection(samples: Samples, others_expected: bool) -> Detection:
    """When to detect its language. With only one, an ordinary turn must not wait for that."""
    if _length_s(samples) < (_EXPECTED_S if others_expected else _FOREIGN_S):
        return "never"
    return "first" if others_expected else "in_doubt"


def in_language_spoken(query: Query, chances: Mapping[str, float]) -> Query:
    """The query itself, or one for another language. That has no prompt, which would mislead."""
    if not chances:
        return query
    own = chances.get(query.language, 0)
    expected = {each: chances.get(each, 0) for each in (query.language, *query.other_languages)}
    language, chance = max(chances.items(), key=lambda pair: pair[1])
    doubted = query.detect == "only"
    least, odds = (_DOUBTED_CHANCE, _DOUBTED_ODDS) if doubted else (_FOREIGN_CHANCE, _FOREIGN_ODDS)
    foreign = chance >= max(least, odds * sum(expected.values()))
    if not (foreign and _length_s(query.samples) >= _FOREIGN_S):
        language, chance = max(expected.items(), key=lambda pair: pair[1])
        if chance < max(_EXPECTED_CHANCE, _EXPECTED_ODDS * own):
            return query
    return replace(query, language=language, prompt="")


def in_doubt(result: Decoded, query: Query, least_logprob: float) -> bool:
    """Whether its words may stand for another language's. Digits and letters always score low."""
    settled = result.language or result.chances.get(query.language, 0) >= _SETTLED_CHANCE
    if settled or query.detect == "never":
        return False
    letters = sum(map(len, re.findall(r"[^\W\d_]{2,}", result.texts[0])))
    return result.logprob < least_logprob and letters >= _DOUBTFUL_LETTERS


def is_unfounded(result: Decoded, query: Query) -> bool:
    """Whether a language that was not expected gave no sure words. A bad line sounds like one."""
    unexpected = result.language and result.language not in query.other_languages
    return bool(unexpected) and (result.cut_off or result.logprob < MADE_UP_LOGPROB)


def worth_telling(chances: Mapping[str, float]) -> dict[str, float]:
    return {name: round(chance, 3) for name, chance in chances.items() if chance >= _TOLD_CHANCE}


def _length_s(samples: Samples) -> float:
    return len(samples) / RECOGNIZER_RATE_HZ
