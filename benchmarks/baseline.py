"""What the same card gives without Trunkline: its copy bandwidth, and transformers with snac.

    python benchmarks/baseline.py > baseline.json

Both models have random weights at the real shape. Every row of a batch has the same 280 tokens of
context, so the baseline wastes nothing on padding, and its prompts are not counted.
"""

import itertools
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from snac import SNAC

from trunkline.inference.voices.orpheus.token_layout import FRAME_S, SHAPE_3B

BATCHES = (1, 64, 256, 512)
CONTEXT = 280


def now_s() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def median_s(work: Callable[[], object], repeats: int = 7) -> float:
    times_s = []
    for _ in range(repeats):
        started_s = now_s()
        work()
        times_s.append(now_s() - started_s)
    return statistics.median(times_s)


def copy_tb_s() -> float:
    """The card's copy bandwidth, counting the bytes read and the bytes written."""
    source = torch.randn(2**30)
    target = torch.empty_like(source)
    return 2 * source.nbytes / median_s(lambda: target.copy_(source)) / 1e12


def talker_frame_s(model: Any, batch: int) -> float:
    stamps_s = []

    def stamp(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        stamps_s.append(now_s())
        return scores

    ids = torch.randint(128_000, (batch, CONTEXT))
    sampling = {"temperature": 0.6, "top_p": 0.8, "top_k": 0, "repetition_penalty": 1.1}
    options = {"max_new_tokens": 22, "eos_token_id": -1, "pad_token_id": 0, "do_sample": True}
    model.generate(
        ids, attention_mask=torch.ones_like(ids), logits_processor=[stamp], **sampling, **options
    )
    return 7 * statistics.median(later - earlier for earlier, later in itertools.pairwise(stamps_s))


def codec_frame_s(codec: Any, batch: int) -> float:
    """Times the reference decoder, which takes the last four frames for each new one."""
    window = [torch.randint(4096, (batch, 4 * codes)) for codes in (1, 2, 4)]
    return median_s(lambda: codec.decode(window)[:, 0, 2048:4096].cpu(), 5)


@torch.inference_mode()
def main() -> None:
    torch.set_default_device("cuda")
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would plan anew for every context length
    bandwidth, shape = copy_tb_s(), SHAPE_3B
    config = transformers.LlamaConfig(
        vocab_size=shape.vocabulary,
        hidden_size=shape.hidden,
        intermediate_size=shape.mlp,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.kv_heads,
        tie_word_embeddings=True,
    )
    talker = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    codec = SNAC(
        24_000, 48, [2, 4, 8, 8], None, 1024, [8, 8, 4, 2], None, 4096, 8, [4, 2, 1]
    ).eval()
    levels = []
    for batch in BATCHES:
        talker_s, codec_s = talker_frame_s(talker, batch), codec_frame_s(codec, batch)
        levels.append(
            {
                "batch": batch,
                "talker_ms": round(1000 * talker_s, 1),
                "codec_ms": round(1000 * codec_s, 1),
                "audio_s_per_s": round(batch * FRAME_S / (talker_s + codec_s), 1),
            }
        )
    about = {"card": torch.cuda.get_device_name(), "transformers": transformers.__version__}
    print(
        json.dumps({"about": about, "copy_tb_s": round(bandwidth, 2), "levels": levels}, indent=2)
    )


if __name__ == "__main__":
    main()
