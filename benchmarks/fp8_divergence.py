"""How far fp8 moves a real Llama's next-token distribution, emulated on the CPU.

    python benchmarks/fp8_divergence.py [MODEL]

The text is the start of this project's licence, read in stretches as long as a spoken sentence.
"""

import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer

from trunkline.common import downloads
from trunkline.inference.gpu import torch_ops
from trunkline.inference.gpu.transformer import Llama, Rows
from trunkline.inference.voices.orpheus.loader import load_llama

STRETCHES, LENGTH, PAGE = 6, 256, 64


def logprobs(model: Llama, tokens: torch.Tensor) -> torch.Tensor:
    shape, pages = model.shape, LENGTH // PAGE
    layout = (shape.layers, 2, pages, shape.kv_heads, PAGE, shape.head_dim)
    cache = torch.zeros(layout, dtype=model.cache_dtype)
    rows = Rows(torch.zeros(LENGTH), torch.arange(LENGTH), torch.arange(pages)[None])
    hidden = [
        model.forward(torch_ops, part, rows, cache, shape.rotations(LENGTH)) for part in tokens
    ]
    return (torch.cat(hidden) @ model.head.T).float().log_softmax(1)


def main(name: str = "HuggingFaceTB/SmolLM2-135M") -> None:
    tokenizer = Tokenizer.from_file(
        str(downloads.fetch(name, ["tokenizer.json"], "MODEL") / "tokenizer.json")
    )
    text = " ".join((Path(__file__).parents[1] / "LICENSE").read_text().split())
    ids = torch.tensor(tokenizer.encode(text).ids[: STRETCHES * LENGTH + 1])
    precisions = {
        "bf16": (torch.bfloat16, False),
        "fp32": (torch.float32, False),
        "fp8": (torch.bfloat16, True),
    }
    results = {
        label: logprobs(load_llama(name, torch.device("cpu"), *how), ids[:-1].view(-1, LENGTH))
        for label, how in precisions.items()
    }
    wanted = results["bf16"]
    print(f"{name}, {len(wanted)} tokens, against bf16")
    for label, got in results.items():
        divergence = (wanted.exp() * (wanted - got)).sum(1).mean()
        same = (got.argmax(1) == wanted.argmax(1)).float().mean()
        perplexity = (-got.gather(1, ids[1:, None]).mean()).exp()
        print(f"{label}: KL {divergence:.4f}, same top {same:.1%}, perplexity {perplexity:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
