"""Turns short texts into unit vectors that are close when the texts mean the same."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trunkline.common import downloads

MODEL = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = "onnx/model.onnx"


class Embedder:
    """A small sentence-embedding model, on one CPU thread."""

    def __init__(self) -> None:
        from tokenizers import Tokenizer

        folder = downloads.fetch(MODEL, ["tokenizer.json", _WEIGHTS], "intents")
        self._session = downloads.open_onnx(folder / _WEIGHTS, threads=1)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_padding()
        self._tokenizer.enable_truncation(128)

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        encoded = self._tokenizer.encode_batch(list(texts))
        ids = np.array([text.ids for text in encoded])
        mask = np.array([text.attention_mask for text in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = (self._session.run(None, inputs)[0] * mask[..., None]).sum(1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


shared_embedder = functools.cache(Embedder)
