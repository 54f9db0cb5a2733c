"""What every way of running Whisper shares: its config, its prompt and its tokenizer."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenizers import Tokenizer
from tokenizers.models import BPE

from trunkline.common.errors import TrunklineError
from trunkline.contracts.wire import RECOGNIZER_RATE_HZ
from trunkline.inference.checkpoints import read_json
from trunkline.inference.recognizers.interfaces import Query

SETTING = "recognizer.model"
FULL_FRAMES = 3000
MAX_TOKENS, MAX_PROMPT_TOKENS = 224, 208
_MOST_DOUBTS, _MOST_MARGIN = 6, 3.5  # the second token is at least 3% as likely as the first


class DecodeStep(NamedTuple):
    """One token that was picked, and the second likeliest, with their logprobs."""

    token: int
    logprob: float
    second: int
    second_logprob: float


@dataclass(frozen=True)
class WhisperFormat:
    """A checkpoint's configs and tokenizer, which turn queries into tokens and tokens into text."""

    config: dict[str, Any]
    generation: dict[str, Any]
    tokenizer: Tokenizer

    @property
    def end(self) -> int:
        return int(self.config["eos_token_id"])

    @functools.cached_property
    def languages(self) -> dict[str, int]:
        """Each language's token. A model that knows only English has none."""
        return {name[2:-2]: id_ for name, id_ in self.generation.get("lang_to_id", {}).items()}

    def language_id(self, language: str, setting: str = "language") -> int:
        """The language's token, or 0 for a model that knows only English and is not told."""
        known = self.languages or {"en": 0}
        if language not in known:
            raise TrunklineError(
                f"{setting}: the model knows {', '.join(sorted(known))}, not {language!r}."
                + f" Set {SETTING} to a multilingual one, such as openai/whisper-base."
                * (not self.languages)
            )
        return int(known[language])

    def prompt(self, query: Query) -> list[int]:
        """The tokens before the first word: any earlier text, the language and the task."""
        no_timestamps = self.generation["no_timestamps_token_id"]
        # One that the call may turn to fails now, and not in the middle of a call.
        spoken, *_ = map(self.language_id, (query.language, *query.other_languages))
        task = [spoken, self.generation["task_to_id"]["transcribe"]] if spoken else []
        start = [self.config["decoder_start_token_id"], *task, no_timestamps]
        if not query.prompt:
            return start
        ids = self.tokenizer.encode(f" {query.prompt}", add_special_tokens=False).ids
        text = [token for token in ids if token < self.end][len(start) + 1 - MAX_PROMPT_TOKENS :]
        return [no_timestamps - 2, *text, *start]  # <|startofprev|>

    def text(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode([token for token in tokens if token < self.end])).strip()

    def margin(self, steps: Sequence[DecodeStep]) -> float:
        """The logprob by which the closest call was won, leaving out those on punctuation."""
        worded = (s for s in steps if self.text([s.token, s.second]).strip(" .,-"))
        return min((step.logprob - step.second_logprob for step in worded), default=math.inf)

    def near_misses(self, steps: Sequence[DecodeStep]) -> list[str]:
        """Other texts than that of these steps, likeliest first, each with one token changed.

        They cost no decoding, and a beam search finds no better: its best beams are loops.
        """
        tokens, texts = [step.token for step in steps], []
        doubts = sorted((s.logprob - s.second_logprob, at) for at, s in enumerate(steps))
        for margin, at in doubts[:_MOST_DOUBTS]:
            before, second, after = tokens[:at], steps[at].second, tokens[at + 1 :]
            if margin > _MOST_MARGIN or second == self.end:
                continue
            if [second] == before[-1:]:  # "zero zero" was heard as one
                texts.append([*before, second, *tokens[at:]])
            if [second] == after[:1] and before[-1:] == [tokens[at]]:  # or as three
                texts.append([*before, *after])
            if self.text([second]).isalnum() and self.text([tokens[at]]).isalnum():
                texts.append([*before, second, *after])
        return list(dict.fromkeys(map(self.text, texts)))


def read_format(
    model: str, setting: str = SETTING, languages: Mapping[str, str] = {}
) -> WhisperFormat:
    """Reads a checkpoint's format, and checks that it knows `languages`, given by setting."""
    config = read_json(model, "config.json", setting)
    if config.get("model_type") != "whisper":
        raise TrunklineError(
            f"{setting}: {model} is not a Whisper checkpoint, such as openai/whisper-base."
        )
    generation = read_json(model, "generation_config.json", setting)
    tokenizer = Tokenizer.from_str(json.dumps(read_json(model, "tokenizer.json", setting)))
    format_ = WhisperFormat(config, generation, tokenizer)
    for language_setting, language in languages.items():
        format_.language_id(language, language_setting)
    return format_


def turbo_format() -> WhisperFormat:
    """The shape of large-v3-turbo, for random weights. Every token reads as nothing."""
    config = {
        "d_model": 1280,
        "encoder_layers": 32,
        "decoder_layers": 4,
        "encoder_attention_heads": 20,
        "encoder_ffn_dim": 5120,
        "decoder_ffn_dim": 5120,
        "num_mel_bins": 128,
        "vocab_size": 51866,
        "eos_token_id": 50257,
        "decoder_start_token_id": 50258,
    }
    generation = {
        "no_timestamps_token_id": 50364,
        "lang_to_id": {"<|en|>": 50259},
        "task_to_id": {"transcribe": 50360},
        "suppress_tokens": [],
        "begin_suppress_tokens": [],
    }
    return WhisperFormat(config, generation, Tokenizer(BPE()))


def token_limit(query: Query) -> int:
    """Bounds a decode that loops. Fast speech takes about six tokens a second."""
    usual = min(12 + 12 * len(query.samples) // RECOGNIZER_RATE_HZ, MAX_TOKENS)
    return query.output_tokens or usual
