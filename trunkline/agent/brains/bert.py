"""A BERT encoder in numpy, which reads a Hugging Face checkpoint as it is published."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

_Array = NDArray[np.float32]
_WORDS = "embeddings.word_embeddings.weight"


class Bert:
    """Takes token ids to hidden states. Its word embeddings, most of the file, stay on disk."""

    def __init__(self, checkpoint: Path, layers: int, heads: int) -> None:
        self._file = cast(Any, safe_open(checkpoint, "numpy"))  # whose methods have no types
        self._layers, self._heads = layers, heads
        names = set(self._file.keys()) - {_WORDS}
        self._weights: dict[str, _Array] = {name: self._file.get_tensor(name) for name in names}

    def __call__(self, ids: NDArray[np.int64]) -> _Array:
        """[texts, tokens], without padding, to [texts, tokens, hidden]."""
        words = self._file.get_slice(_WORDS)
        x = np.stack([words[token] for token in ids.ravel().tolist()]).reshape(*ids.shape, -1)
        x += self._weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        x = self._norm(
            x + self._weights["embeddings.token_type_embeddings.weight"][0], "embeddings"
        )
        for at in (f"encoder.layer.{layer}" for layer in range(self._layers)):
            attended = self._attend(x, f"{at}.attention.self")
            x = self._add_and_norm(x, attended, f"{at}.attention.output")
            wide = _gelu(self._linear(x, f"{at}.intermediate.dense"))
            x = self._add_and_norm(x, wide, f"{at}.output")
        return x

    def _attend(self, x: _Array, at: str) -> _Array:
        query, key, value = (  # [texts, heads, tokens, width]
            self._linear(x, f"{at}.{part}").reshape(*x.shape[:2], self._heads, -1).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) * query.shape[-1] ** -0.5
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed: _Array = shares @ value / shares.sum(-1, keepdims=True)
        return mixed.swapaxes(1, 2).reshape(x.shape)

    def _add_and_norm(self, residual: _Array, x: _Array, at: str) -> _Array:
        return self._norm(residual + self._linear(x, f"{at}.dense"), at)

    def _linear(self, x: _Array, at: str) -> _Array:
        rows = (self._weights[f"{at}.weight"] @ x.reshape(-1, x.shape[-1]).T).T
        sums: _Array = np.add(rows, self._weights[f"{at}.bias"], order="C")
        return sums.reshape(*x.shape[:2], -1)

    def _norm(self, x: _Array, at: str) -> _Array:
        unit: _Array = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return (
            unit * self._weights[f"{at}.LayerNorm.weight"] + self._weights[f"{at}.LayerNorm.bias"]
        )


def _gelu(x: _Array) -> _Array:
    """The approximation by tanh, since numpy has no erf."""
    return np.asarray(0.5 * x * (1 + np.tanh(0.7978846 * x * (1 + 0.044715 * x * x))))
