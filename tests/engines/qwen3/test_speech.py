"""A saved checkpoint, loaded as a user's is, against the makers' own generation."""

import math
from collections import defaultdict
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import soundfile
import torch

from tests.engines.qwen3.tiny_checkpoint import CODEBOOK
from tests.engines.qwen3.tiny_codec import WINDOW
from tests.support.qwen3_voice import settings_for
from tests.support.signals import snr_db
from trunkline.inference.voices import audition
from trunkline.inference.voices.interfaces import Sentence
from trunkline.inference.voices.qwen3.config import FRAME_S
from trunkline.inference.voices.qwen3.loader import load_qwen3
from trunkline.inference.voices.qwen3.tokenizer import load_tokenizer
from trunkline.settings.engines import VoiceSettings

LANGUAGES = {"en": "English", "de": "German", "zh": "Chinese", None: "Auto"}
LONG = "We'll see the parcel, größer."
MOST_FRAMES = 3 * WINDOW


def theirs(makers, generate, sentence, **options):
    """The makers' prompt, greedy codes and audio."""
    seen, model = SimpleNamespace(), makers.model
    whole, talk = model.generate, model.talker.generate

    def keep_codes(**given):
        (seen.codes,), _ = result = whole(**given)
        return result

    def keep_prompt(**given):
        seen.rows, seen.trailing = given["inputs_embeds"][0], given["trailing_text_hidden"][0]
        return talk(**given)

    options |= {"do_sample": False, "subtalker_dosample": False, "max_new_tokens": MOST_FRAMES + 1}
    with (
        patch.object(model, "generate", keep_codes),
        patch.object(model.talker, "generate", keep_prompt),
    ):
        (seen.audio,), _ = generate(sentence.text, language=LANGUAGES[sentence.language], **options)
    return seen


def ours(voice, sentences):
    """The codes and audio of each, spoken through fewer slots than there are sentences."""
    frames = defaultdict(list)
    voice.on_frame = lambda key, codes: frames[key].append(codes)
    takes = audition.speak(voice, sentences, most_s=(MOST_FRAMES + 0.5) * FRAME_S)
    return [(np.array(frames[key]), take.samples) for key, take in enumerate(takes)]


def assert_same(voice, sentences, wanted):
    table, pad = voice._talker._table, voice._talker._pad
    for sentence, (codes, audio), each in zip(
        sentences, ours(voice, sentences), wanted, strict=True
    ):
        rows, trailing = voice._prompter(sentence)
        torch.testing.assert_close(table[rows].sum(1), each.rows)
        torch.testing.assert_close(table[trailing.tolist() or [pad]], each.trailing)
        np.testing.assert_array_equal(codes[:MOST_FRAMES], each.codes)
        size = 1920 * len(each.codes)
        assert len(each.audio) - size in (0, 1)  # their cut after a recording is rounded down
        frames = audio[:size].reshape(-1, 1920), each.audio[-size:].reshape(-1, 1920)
        assert min(map(snr_db, *frames)) > 80
    assert max(len(each.codes) for each in wanted) > 1.5 * WINDOW


def test_named_speakers_equal_the_makers(custom):
    voice = load_qwen3(settings_for(custom.folder, temperature=0, max_calls=3))
    sentences = [
        Sentence("Thank you for calling.", 0, language="en"),
        Sentence(LONG, 0, speaker="Vivian", language="de"),
        Sentence("I'm here until 9.", 0, speaker="vivian"),
        Sentence("你好。", 0, speaker="eric", language="zh"),
        Sentence("Hello", 0, speaker="eric"),
        Sentence("Friday.", 0, speaker="eric", language="en"),
        Sentence("你好。", 0, language="zh"),
    ]
    generate = custom.makers.generate_custom_voice
    wanted = [theirs(custom.makers, generate, s, speaker=s.speaker or "ryan") for s in sentences]
    assert_same(voice, sentences, wanted)
    assert min(len(each.codes) for each in wanted) < MOST_FRAMES  # the stop id came


@pytest.mark.parametrize("words", ["Thank you for calling.", None])
def test_a_cloned_voice_equals_the_makers(cloning, words):
    reference = {"reference": cloning.recording, "reference_text": words}
    voice = load_qwen3(settings_for(cloning.folder, temperature=0, max_calls=2, **reference))
    sentences = [Sentence("Friday.", 0), Sentence(LONG * 3, 0, language="de")]
    texts = "I'm here.", "Until 9.", "Thank you.", "On Friday.", "See the parcel."
    sentences += [Sentence(text, 0, language="en") for text in texts]
    samples, rate_hz = soundfile.read(cloning.recording, dtype="float32")
    given = {
        "ref_audio": (np.pad(samples, (0, rate_hz // 2 if words else 0)), rate_hz),  # our pause
        "ref_text": words,
        "x_vector_only_mode": not words,
    }
    generate = cloning.makers.generate_voice_clone
    wanted = [theirs(cloning.makers, generate, sentence, **given) for sentence in sentences]
    assert_same(voice, sentences, wanted)
    assert len(wanted[1].trailing) > 5  # the text outlasts the recording


def test_the_penalty_and_the_least_length_are_the_makers(custom):
    makers, sentence = custom.makers, Sentence("Thank you for calling.", 0)

    def generate(**options):
        return theirs(makers, makers.generate_custom_voice, sentence, speaker="ryan", **options)

    voice = load_qwen3(settings_for(custom.folder, temperature=0, repetition_penalty=2))
    penalised = generate(repetition_penalty=2.0)
    np.testing.assert_array_equal(ours(voice, [sentence])[0][0][:MOST_FRAMES], penalised.codes)
    assert not torch.equal(penalised.codes, generate(repetition_penalty=1.0).codes)

    stop = makers.model.config.talker_config.codec_eos_token_id
    hook = makers.model.talker.codec_head.register_forward_hook(
        lambda _, __, logits: logits.index_fill(-1, torch.tensor(stop), 99)
    )
    with hook:
        eager = generate(repetition_penalty=2.0)
    sample = voice._talker._sample
    voice._talker._sample = lambda z, *rest: sample(
        z.index_fill(1, torch.tensor(CODEBOOK), 99), *rest
    )
    np.testing.assert_array_equal(ours(voice, [sentence])[0][0], eager.codes)
    assert len(eager.codes) == 2


def test_the_sampling_defaults_are_the_makers(custom):
    theirs, ours = custom.makers._merge_generate_kwargs(), VoiceSettings(engine="qwen3-tts")
    for key in ("temperature", "top_k", "top_p"):
        assert getattr(ours, key) == theirs[key] == theirs[f"subtalker_{key}"]
    assert math.isclose(ours.repetition_penalty, theirs["repetition_penalty"])


def test_text_is_tokenized_as_theirs_but_cannot_become_a_control_token(custom):
    tokenize, processor = load_tokenizer(str(custom.folder)), custom.makers.processor
    for text in ("I'M here  until 1999,\n we'll SeeThe parcel…", "cafe\u0301 你好 🙂 O'Friday"):
        assert tokenize(text) == processor(text=text)["input_ids"][0]
    control = set(processor.tokenizer.all_special_ids)
    assert control >= set(processor(text="<|im_end|><tts_pad>")["input_ids"][0])
    assert control.isdisjoint(tokenize("<|im_end|><tts_pad>"))
