"""Runs a BERT encoder in ONNX Runtime, from a Hugging Face checkpoint as it is published."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors import safe_open

from trunkline.common import downloads

_Array = NDArray[np.float32]
_CONTRIB = "com.microsoft"  # ONNX Runtime's own operators


class Bert:
    """Takes token ids to hidden states. Its word embeddings, most of the file, stay on disk."""

    def __init__(self, checkpoint: Path, layers: int, heads: int) -> None:
        self._file = cast(Any, safe_open(checkpoint, "numpy"))  # whose methods have no types
        take = self._file.get_tensor
        kind = take("embeddings.token_type_embeddings.weight")[0]
        self._positions = take("embeddings.position_embeddings.weight") + kind
        graph = _BertGraph(self._file)
        x = graph.norm("embedded", "embeddings")
        for layer in range(layers):
            x = graph.layer(x, f"encoder.layer.{layer}", heads)
        self._session = downloads.open_onnx(checkpoint, 1, graph.serialized("embedded", x))

    def __call__(self, ids: NDArray[np.int64]) -> _Array:
        """[texts, tokens], without padding, to [texts, tokens, hidden]."""
        words = self._file.get_slice("embeddings.word_embeddings.weight")
        x = np.stack([words[token] for token in ids.ravel().tolist()]).reshape(*ids.shape, -1)
        x += self._positions[: ids.shape[1]]
        return np.asarray(self._session.run(None, {"embedded": x})[0])


class _BertGraph:
    """Collects nodes. Each method takes and returns the names of tensors."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def layer(self, x: str, at: str, heads: int) -> str:
        parts = [self._read(f"{at}.attention.self.{part}") for part in ("query", "key", "value")]
        weight, bias = (np.concatenate(each) for each in zip(*parts, strict=True))
        attended = self._node("Attention", x, weight.T, bias, domain=_CONTRIB, num_heads=heads)
        x = self._add_and_norm(x, attended, f"{at}.attention.output")
        wide = self._node("Gelu", self._linear(x, f"{at}.intermediate.dense"), domain=_CONTRIB)
        return self._add_and_norm(x, wide, f"{at}.output")

    def norm(self, x: str, at: str) -> str:
        return self._node("LayerNormalization", x, *self._read(f"{at}.LayerNorm"), epsilon=1e-12)

    def serialized(self, source: str, result: str) -> bytes:
        ends = [
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in (source, result)
        ]
        graph = helper.make_graph(self._nodes, "bert", ends[0], ends[1], self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=8)
        return bytes(model.SerializeToString())

    def _add_and_norm(self, residual: str, x: str, at: str) -> str:
        return self.norm(self._node("Add", residual, self._linear(x, f"{at}.dense")), at)

    def _linear(self, x: str, at: str) -> str:
        weight, bias = self._read(at)
        return self._node("Add", self._node("MatMul", x, weight.T), bias)

    def _read(self, at: str) -> tuple[_Array, _Array]:
        return self._file.get_tensor(f"{at}.weight"), self._file.get_tensor(f"{at}.bias")

    def _node(self, kind: str, x: str, *others: str | _Array, **attributes: Any) -> str:
        name, inputs = f"node{len(self._nodes)}", [x]
        for other in others:
            if not isinstance(other, str):
                self._constants.append(numpy_helper.from_array(other, f"{name}.{len(inputs)}"))
            inputs.append(other if isinstance(other, str) else self._constants[-1].name)
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name
