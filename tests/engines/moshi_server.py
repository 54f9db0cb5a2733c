"""Runs Kyutai's own server on a tiny random model: moshi_server.py FOLDER PORT.

A step takes as many seconds as FOLDER/step_s says, if that is more than it needs.
"""

import copy
import json
import runpy
import sys
import time
from pathlib import Path

import sentencepiece
import torch
from moshi.models import LMGen, loaders
from safetensors.torch import save_file

WORDS = "thank you for calling the shop we are open from nine to six on every working day"
PIECES = 32


def write_model(folder):
    torch.manual_seed(0)
    mimi = copy.deepcopy(loaders._mimi_config)
    mimi["seanet"] |= {"dimension": 32, "n_filters": 2}
    mimi["quantizer"] |= {"dimension": 16, "n_q": 8, "bins": 64}
    mimi["quantizer"] |= {"input_dimension": 32, "output_dimension": 32}
    mimi["transformer"] |= {"d_model": 32, "num_heads": 2, "num_layers": 1, "dim_feedforward": 32}
    mimi["transformer"] |= {"input_dimension": 32, "output_dimensions": [32]}
    lm = loaders._lm_kwargs | {"dim": 32, "num_heads": 2, "num_layers": 1, "context": 50}
    lm |= {"depformer_dim": 32, "depformer_dim_feedforward": 32, "depformer_num_heads": 2}
    lm |= {"depformer_num_layers": 1, "text_card": PIECES, "card": 64}
    models = {"mimi": loaders.get_mimi(None, mimi), "lm": loaders.get_moshi_lm(None, lm)}
    for name, model in models.items():
        save_file({k: v.clone() for k, v in model.state_dict().items()}, folder / f"{name}.sft")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([WORDS] * 20),
        model_prefix=folder / "text",
        vocab_size=PIECES,
        model_type="bpe",
        minloglevel=2,
    )
    (folder / "mimi.json").write_text(json.dumps(mimi))
    lm |= {"mimi_config_name": f"file://{folder}/mimi.json"}
    lm |= {"lm_gen_config": {"top_k": 16, "top_k_text": 16}}
    (folder / "lm.json").write_text(json.dumps(lm))


def slow_down(folder):
    step, ended_s = LMGen.step, [0.0]

    def slowly(self, *inputs):
        tokens = step(self, *inputs)
        time.sleep(max(ended_s[0] + float((folder / "step_s").read_text()) - time.monotonic(), 0))
        ended_s[0] = time.monotonic()
        return tokens

    LMGen.step = slowly


if __name__ == "__main__":
    folder, port = Path(sys.argv[1]), sys.argv[2]
    write_model(folder)
    slow_down(folder)
    torch.cuda.synchronize = lambda: None  # its warm-up calls this on any device
    files = {"config-path": "lm.json", "moshi-weight": "lm.sft", "mimi-weight": "mimi.sft"}
    files["tokenizer"] = "text.model"
    sys.argv[1:] = [f"--{flag}={folder / name}" for flag, name in files.items()]
    sys.argv += ["--host=127.0.0.1", f"--port={port}", "--device=cpu", "--static=none"]
    runpy.run_module("moshi.server", run_name="__main__")
