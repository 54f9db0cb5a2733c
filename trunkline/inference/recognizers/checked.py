"""Keeps a recogniser from making words up, from translating, and from losing clear speech.

Every Whisper writes "Thank you." for a thump, and turbo's own no-speech probability is zero for
everything. So whether anyone spoke is judged from the sound, by the voice activity model.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import numpy as np

from trunkline.common.prose.sentences import without_sound_notes
from trunkline.contracts.wire import MAX_UTTERANCE_S, RECOGNIZER_RATE_HZ, Hint
from trunkline.inference.recognizers import prompts, spoken_language, stock_phrases
from trunkline.inference.recognizers.interfaces import (
    Decoded,
    Query,
    Recognition,
    RecognizerModel,
    Utterance,
)
from trunkline.media.detect.silero import Silero

_MAYBE_SPEECH, _CLEAR_SPEECH = 0.5, 0.9  # the voice activity model's probability
_SURE_LOGPROB = -1.0  # the mean of a text's tokens
_PEAK, _MOST_GAIN = 0.5, 30
_LOOP_CHARS = 10
_SHIFT = RECOGNIZER_RATE_HZ // 2
_SURE_MARGIN = 0.5  # about a quarter of values have a closer call, and most of the wrong ones

_Value = TypeVar("_Value")
_ByRow = dict[int, _Value]
"""By an utterance's place in its batch."""


class CheckedRecognizer:
    """A `Recognizer` on any model, which gives what comes out wrong a second try.

    A `second` model makes that try, and also hears a value of which the first is unsure, and
    words that may stand for another language's, which an English-only model cannot tell.

    With `overlap`, the model decodes each sound while another thread judges it. That suits a GPU,
    which would stand idle meanwhile. On a CPU it would only add the cost of decoding noise.
    """

    def __init__(
        self,
        model: RecognizerModel,
        vad: Silero,
        language: str,
        second: RecognizerModel | None = None,
        overlap: bool = False,
    ) -> None:
        self.max_batch, self.about = model.max_batch, dict(model.about)
        if second:
            self.about["second recognizer"] = second.about["recognizer"]
        self._model, self._second, self._vad, self._language = model, second, vad, language
        self._vad_thread = ThreadPoolExecutor(1, "recognizer-vad") if overlap else None

    @property
    def available(self) -> bool:
        return self._model.available

    def transcribe(self, utterances: Sequence[Utterance]) -> list[Recognition]:
        queries = [self._query(each) for each in utterances]
        speech, early = self._judge(queries)
        clear = [chance >= _CLEAR_SPEECH for chance in speech]
        asked = {
            row: query if clear[row] else replace(query, detect="never")  # noise has no language
            for row, query in enumerate(queries)
            if query.output_tokens or speech[row] >= _MAYBE_SPEECH
        }
        results = {
            row: early[row] if clear[row] else replace(early[row], chances={})
            for row in asked
            if row in early and (clear[row] or not early[row].language)
        }
        results |= _decode(self._model, {row: asked[row] for row in asked if row not in results})
        asked = {row: query for row, query in asked.items() if not query.output_tokens}
        voiced = {row: asked[row] for row in asked if clear[row]}
        results |= self._in_other_languages(voiced, results)
        results |= self._tried_again(voiced, results)
        results |= self._without_echoes(asked, results, [each.hint for each in utterances])
        return [
            _recognition(results.get(row), queries[row], each) for row, each in enumerate(clear)
        ]

    def _judge(self, queries: list[Query]) -> tuple[list[float], _ByRow[Decoded]]:
        """Returns each sound's chance of being speech, and what was decoded meanwhile."""
        sounds = [query.samples[: 0 if query.output_tokens else None] for query in queries]
        if not self._vad_thread:
            return self._vad.best_chances(sounds, _CLEAR_SPEECH), {}
        chances = self._vad_thread.submit(self._vad.best_chances, sounds, _CLEAR_SPEECH)
        early = _decode(self._model, {row: q for row, q in enumerate(queries) if len(q.samples)})
        return chances.result(), early

    def _query(self, utterance: Utterance) -> Query:
        """Adds the prompt, and raises a quiet caller to a level at which both models are surer."""
        peak = float(np.abs(utterance.samples).max(initial=0))
        samples = utterance.samples * (_PEAK / min(max(peak, _PEAK / _MOST_GAIN), _PEAK))
        hint, language = utterance.hint, utterance.language or self._language
        prompt, tokens = prompts.prompt(hint, language), utterance.output_tokens
        others = tuple(each for each in hint.languages if each != language)
        detect = "never" if tokens else spoken_language.detection(samples, bool(others))
        valued = bool(hint.expected)
        return Query(samples, language, prompt, valued, False, tokens, others, detect, hint.rivals)

    def _in_other_languages(
        self, asked: _ByRow[Query], results: _ByRow[Decoded]
    ) -> _ByRow[Decoded]:
        """Replaces doubtful words, if the second model finds that another language was spoken."""
        if not self._second:
            return {}
        doubtful = {
            row: replace(query, detect="only")
            for row, query in asked.items()
            if spoken_language.in_doubt(results[row], query, spoken_language.MADE_UP_LOGPROB)
            and not _went_wrong(results[row])
        }
        return {
            row: second if second.language else replace(results[row], chances=second.chances)
            for row, second in _decode(self._second, doubtful).items()
        }

    def _tried_again(self, asked: _ByRow[Query], results: _ByRow[Decoded]) -> _ByRow[Decoded]:
        again = {
            row: _for_a_retry(query if self._second else _another_way(query), results[row])
            for row, query in asked.items()
            if _went_wrong(results[row]) or (self._second and _unsure(results[row], query))
        }
        seconds = _decode(self._second or self._model, again)
        return {row: _better(results[row], second) for row, second in seconds.items()}

    def _without_echoes(
        self, asked: _ByRow[Query], results: _ByRow[Decoded], hints: list[Hint]
    ) -> _ByRow[Decoded]:
        """Replaces words of the prompt, unless something like them is heard without it too."""
        needed = {
            row: prompts.proof_needed(results[row].texts[0], hints[row], query.language)
            for row, query in asked.items()
            if not results[row].language  # which was written without a prompt
        }
        unprompted = {row: replace(asked[row], prompt="") for row in needed if needed[row]}
        return {
            row: other
            for row, other in _decode(self._model, unprompted).items()
            if prompts.resemblance(results[row].texts[0], other.texts[0]) < needed[row]
        }


def _decode(model: RecognizerModel, queries: _ByRow[Query]) -> _ByRow[Decoded]:
    if not queries:
        return {}
    results = dict(zip(queries, model.decode(list(queries.values())), strict=True))
    misled = {
        row: replace(query, detect="never")
        for row, query in queries.items()
        if spoken_language.is_unfounded(results[row], query)
    }
    return results | _decode(model, misled)


def _another_way(query: Query) -> Query:
    """The query for a retry. Its audio is shifted, since a model may have only one window."""
    room = max(MAX_UTTERANCE_S * RECOGNIZER_RATE_HZ - len(query.samples), 0)
    shifted = np.pad(query.samples, (min(_SHIFT, room), 0))
    return replace(query, samples=shifted, prompt="", full_window=True)


def _for_a_retry(query: Query, first: Decoded) -> Query:
    """Keeps a language that has been found. Speech that came out wrong may be in another."""
    if first.language:
        return replace(query, language=first.language, prompt="", detect="never")
    return (
        replace(query, detect="first") if _went_wrong(first) and query.detect != "never" else query
    )


def _loops(result: Decoded) -> bool:
    """Whether it was cut off while repeating itself, and not just for taking many tokens."""
    text = result.texts[0]
    return result.cut_off and text.count(text[-_LOOP_CHARS:]) > 1


def _made_up(result: Decoded) -> bool:
    return _loops(result) or stock_phrases.is_a_credit(result.texts[0])


def _failed(result: Decoded) -> bool:
    return _made_up(result) or not _has_words(result.texts[0])


def _went_wrong(result: Decoded) -> bool:
    return _failed(result) or _said_twice(result.texts[0])


def _unsure(result: Decoded, query: Query) -> bool:
    """Whether it was a close call, or ends in a run: a small model is apt to add a symbol."""
    last = [char for char in result.texts[0] if char.isalnum()][-3:]
    return result.margin < _SURE_MARGIN or (query.alternatives and len(last) > len(set(last)) == 1)


def _better(first: Decoded, second: Decoded) -> Decoded:
    """Merges two results. Of two sound ones, that with the clearer closest call comes first."""
    if first.language:
        second = replace(second, language=first.language, chances=first.chances)
    elif second.language:
        return second
    if _went_wrong(first) or _went_wrong(second):
        return min(second, first, key=lambda each: (_failed(each), _went_wrong(each)))
    best, other = sorted((first, second), key=lambda each: -each.margin)
    texts = [best.texts[0], other.texts[0], *best.texts[1:], *other.texts[1:]]
    return replace(best, texts=list(dict.fromkeys(texts)))


def _recognition(result: Decoded | None, query: Query, clear: bool) -> Recognition:
    language = (result and result.language) or query.language
    if not (result and (texts := _credible(result, language, clear))):
        return Recognition([], clear)
    return Recognition(texts, clear, language, spoken_language.worth_telling(result.chances))


def _credible(result: Decoded, language: str, clear: bool) -> list[str]:
    """The texts to believe. A doubtful sound needs sure words, and not those that noise gets."""
    if _made_up(result):
        return []
    stock = stock_phrases.is_stock(result.texts[0], language)
    doubtful = stock or result.logprob < _SURE_LOGPROB or not _has_words(result.texts[0])
    return [] if doubtful and not clear else list(filter(None, result.texts))


def _has_words(text: str) -> bool:
    return bool(prompts.symbols(without_sound_notes(text)))


def _said_twice(text: str) -> bool:
    """Whether it repeats, as when a decoder misses the end. A real repeat survives a retry."""
    words = prompts.symbols(text)
    period = next((n for n in range(1, len(words)) if words[n:] == words[:-n]), 0)
    return 2 < period <= len(words) // 2
