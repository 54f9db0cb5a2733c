"""Gives words to a model with random weights, so that whole calls can be timed."""

from collections.abc import Sequence
from dataclasses import replace

from trunkline.contracts import wire
from trunkline.inference.recognizers.interfaces import Decoded, Query, RecognizerModel

_REMARK, _QUESTION = "I am calling about my lamp.", "Can you tell me when it will be delivered?"
_SHORTEST_QUESTION_S = 2.2  # with the 0.4 s of quiet that a gateway leaves around speech


class StockWords:
    """Has the model decode as many tokens as real speech has, and answers with a stock sentence.

    That is a question, or for brief speech a remark, after which more may come.
    """

    available = True

    def __init__(self, model: RecognizerModel) -> None:
        self.max_batch, self.about, self._model = model.max_batch, model.about, model

    def decode(self, queries: Sequence[Query]) -> list[Decoded]:
        lengths_s = [len(query.samples) / wire.RECOGNIZER_RATE_HZ for query in queries]
        per_s = wire.UTTERANCE_TOKENS / wire.UTTERANCE_S
        self._model.decode(
            [
                replace(
                    query,
                    output_tokens=query.output_tokens or int(per_s * length_s) + 1,
                    other_languages=(),
                    detect="never",
                )
                for query, length_s in zip(queries, lengths_s, strict=True)
            ]
        )
        return [Decoded([_REMARK if s < _SHORTEST_QUESTION_S else _QUESTION]) for s in lengths_s]
