"""Turns short texts into unit vectors that are close when the texts mean the same."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trunkline.common import downloads
from trunkline.common.prose.languages import base_language

_ENGLISH = "Xenova/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_DIMENSIONS, _MAX_TOKENS = 384, 128
_BATCH_TOKENS = 256  # ONNX Runtime never gives back the memory of its largest batch


class Embedder:
    """A small sentence-embedding model, on one CPU thread."""

    def __init__(self, model: str) -> None:
        from tokenizers import Tokenizer

        self.model = model
        weights = "onnx/model.onnx" if model == _ENGLISH else "model.safetensors"
        folder = downloads.fetch(model, ["tokenizer.json", weights], "intents and knowledge")
        path = folder / weights
        self._encode = _from_onnx(path) if model == _ENGLISH else _from_checkpoint(path)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        vectors = np.empty((len(texts), _DIMENSIONS), np.float32)
        for rows in _batches(tokens):
            vectors[rows] = self._embed(np.array([tokens[row] for row in rows]))
        return vectors

    def _embed(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        sums = self._encode(ids).sum(1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def _from_onnx(path: Path) -> Callable[[NDArray[np.int64]], NDArray[np.float32]]:
    session = downloads.open_onnx(path, threads=1)

    def encode(ids: NDArray[np.int64]) -> NDArray[np.float32]:
        mask = np.ones_like(ids)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return np.asarray(session.run(None, inputs)[0])

    return encode


def _from_checkpoint(path: Path) -> Callable[[NDArray[np.int64]], NDArray[np.float32]]:
    from trunkline.agent.brains.bert import Bert  # onnx is slow to import

    return Bert(path, layers=12, heads=12)


def _batches(tokens: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Yields the indices of texts of one length, which need no padding, a few at a time."""
    by_length = defaultdict[int, list[int]](list)
    for row, ids in enumerate(tokens):
        by_length[len(ids)].append(row)
    for length, rows in by_length.items():
        size = _BATCH_TOKENS // length
        yield from (rows[start : start + size] for start in range(0, len(rows), size))


_shared = functools.cache(Embedder)


def shared_embedder(*languages: str) -> Embedder:
    """The model for texts in these languages. The English one is smaller, and better at English."""
    return _shared(_ENGLISH if set(map(base_language, languages)) <= {"en"} else _MULTILINGUAL)
