"""Finds the intent whose example is nearest to what a caller said."""

from collections.abc import Sequence

import numpy as np

from trunkline.agent.brains.embedder import shared_embedder

_LEAST_SIMILARITY = 0.5
_LEAST_OF_TWO, _LEAST_OF_TWO_IF_BRIEF, _BRIEF_WORDS = 0.53, 0.6, 2


class ExampleMatcher:
    """Holds examples, each with its intent's name. It blocks, and any thread may use it.

    Beyond English it takes the mean of two models, since they err differently. To the multilingual
    one, all courtesies are alike: "Gracias" is near "Au revoir". The English one goes by spelling.
    """

    def __init__(self, examples: Sequence[tuple[str, str]], languages: Sequence[str]) -> None:
        texts, self._names = zip(*examples, strict=True)
        embedders = shared_embedder(), shared_embedder(*languages)
        self._vectors = {embed: embed(texts) for embed in dict.fromkeys(embedders)}

    def nearest(self, text: str) -> tuple[str | None, float]:
        """The intent that fits, if any, and its similarity."""
        each = [vectors @ embed([text])[0] for embed, vectors in self._vectors.items()]
        similarity, least = np.mean(each, axis=0), _LEAST_SIMILARITY
        if len(each) > 1:
            least = _LEAST_OF_TWO if len(text.split()) > _BRIEF_WORDS else _LEAST_OF_TWO_IF_BRIEF
        best = float(similarity.max())
        return (self._names[similarity.argmax()], best) if best >= least else (None, 0)
