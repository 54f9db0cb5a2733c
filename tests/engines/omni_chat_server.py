"""A stand-in for vLLM-Omni under Nemotron's turn-based profile. It runs with vLLM's Python.

Requests are read, frames are counted and chunks are written by vLLM's and vllm-omni's own code.
After the caller's last sound it hums for 1.2 s, pauses for 0.8 s, and hums again. Much later it
speaks once more, which nobody should hear. Words in the prompt make it misbehave.
"""

import asyncio
import base64
import importlib
import sys
import types
from pathlib import Path
from unittest import mock

import jinja2
import numpy as np
import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.serve.tokenize.protocol import TokenizeChatRequest, TokenizeResponse

MODEL = "model_executor.models.nemotron_voicechat"
for name in (
    *("", "entrypoints", "entrypoints.openai", "entrypoints.openai.protocol"),
    *("model_executor", "model_executor.models", MODEL, f"{MODEL}.nemo_vendored"),
    f"{MODEL}.nemo_vendored.asr",
):  # whose __init__ files load the whole engine
    package = types.ModuleType(f"vllm_omni.{name}".strip("."))
    package.__path__ = [str(Path(sys.argv[1], *package.__name__.split(".")))]
    sys.modules[package.__name__] = package
sys.modules["omegaconf"] = mock.Mock()  # which counting frames does not use
chat = importlib.import_module("vllm_omni.entrypoints.openai.protocol.chat_completion")
thinker = importlib.import_module(f"vllm_omni.{MODEL}.nemotron_voicechat_thinker")

CHUNK, SAMPLES = 5, 1764  # frames, and each one's
WORDS = {5: "We", 7: " open", 9: " at", 11: " nine.", 30: " Anything", 32: " else?", 100: " Hello?"}
HUMS = [range(5, 20), range(30, 45), range(100, 110)]
app, requests = FastAPI(), []
app.get("/requests")(lambda: requests)


def render(request):
    """A letter is a token."""
    assert not request.add_special_tokens
    return jinja2.Template(request.chat_template).render(messages=request.messages)


@app.post("/tokenize")
def tokenize(request: TokenizeChatRequest):
    ids = list(render(request).replace("<SPECIAL_12>", "\x0c").encode())
    return TokenizeResponse(count=len(ids), max_model_len=8192, tokens=ids)


@app.post("/v1/chat/completions")
def complete(request: ChatCompletionRequest):
    prompt, told = render(request), request.additional_information
    audio = np.asarray(told["nvc_audio"], np.float32)
    assert bytes(told["nvc_prompt_token_ids"]).decode() + "<SPECIAL_12>" == prompt
    assert (told["nvc_sr"], request.audio, request.stream) == (16_000, {"format": "pcm16"}, True)
    frames = thinker.compute_acoustic_frame_count({}, len(audio))
    assert frames - 2 <= request.max_tokens <= frames
    thinker.validate_timeline_fits_max_model_len(len(told["nvc_prompt_token_ids"]), frames, 8192)
    said = np.flatnonzero(audio).max(initial=0) // 1280
    requests.append(noted := {"prompt": prompt, "said_s": float(said * 0.08), "sent": 0})
    return StreamingResponse(answer(request, prompt, said, noted), media_type="text/event-stream")


def chunk(modality, content, **more):
    choice = chat.OmniChatCompletionResponseStreamChoice(
        index=0, delta={"content": content}, **more
    )
    whole = chat.OmniChatCompletionStreamResponse(model="m", choices=[choice], modality=modality)
    return f"data: {whole.model_dump_json(exclude_unset=True)}\n\n"


async def answer(request, prompt, said, noted):
    hum = (9000 * np.sin(np.arange(CHUNK * SAMPLES) * 2 * np.pi * 500 / 22_050)).astype("<i2")
    shape = {"format": "pcm", "sample_rate_hz": 22_050, "frame_count": len(hum), "channels": 1}
    first = -(said // CHUNK * CHUNK)
    for frame in range(first, first + request.max_tokens, CHUNK):
        for step in range(frame, frame + CHUNK):
            yield chunk("text", WORDS.get(step, "<SPECIAL_12>"), token_ids=[12])
        await asyncio.sleep(0.133)  # the published pace
        pcm = hum * any(frame in span for span in HUMS)
        if "stall" not in prompt:
            data = "?" if "babble" in prompt else base64.b64encode(pcm.tobytes()).decode()
            yield chunk("audio", data, audio_metadata=shape)
        noted["sent"] += CHUNK


uvicorn.run(app, host="127.0.0.1", port=0, access_log=False)
