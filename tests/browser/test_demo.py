"""A newcomer's first call, with real speech both ways."""

import base64
import itertools
import re
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.support import namespace, servers, speech
from tests.support.browser import button, call, card, fact, link
from trunkline.media.audio.pcm import to_pcm

pytestmark = pytest.mark.heavy

QUESTION = "What is the status of order 1234?"
ANSWER = "I found it. Order 1 2 3 4 has shipped, and will arrive on Friday."
RECORD = """({ audio }) => {
  if (audio.paused || audio.muted) throw new Error("The agent is not being played.");
  window.recorder = new MediaRecorder(audio.srcObject);
  window.recorded = new Promise((done) => (recorder.ondataavailable = done));
  recorder.start();
}"""
RECORDED = """async () => {
  recorder.stop();
  const file = await (await recorded).data.arrayBuffer();
  const sound = await new OfflineAudioContext(1, 1, 8000).decodeAudioData(file);
  return btoa(Array.from(new Uint8Array(sound.getChannelData(0).buffer),
    (byte) => String.fromCharCode(byte)).join(""));
}"""


def understood(page):
    """Where in the page's transcript the answer has begun, right after the question."""
    lines = page.get_by_role("list", name="Transcript").locator("p").all_inner_texts()
    for index, (asked, reply) in enumerate(itertools.pairwise(lines), 1):
        if reply.startswith("I found it") and speech.letter_error_rate(QUESTION, asked) < 0.3:
            return index
    return None


def spoken_turns(record):
    return [turn for turn in record["turns"] if turn["text"]]


@pytest.fixture(scope="module")
def first_call(launch, network, tmp_path_factory):
    """The caller asks again and again until understood, since a busy machine can garble a try."""
    question = speech.spoken("What is the status of order one, two, three, four?")
    speech.letter_error_rate(QUESTION, QUESTION)  # its slow imports must not disturb the call
    with (
        namespace.demo(tmp_path_factory.mktemp("demo"), network) as demo,
        launch(np.concatenate([speech.pause(7), question, speech.pause(10)])) as chromium,
        chromium.page() as page,
    ):
        call(page, demo.http)
        (phone := page.locator("trunkline-phone")).evaluate(RECORD)
        index = servers.eventually(lambda: understood(page), 180)
        button(page, "Mute").click()
        demo.call_when(lambda record: spoken_turns(record)[index]["text"] == ANSWER)
        played = "({ audio }) => audio.currentTime"
        drained_s = phone.evaluate(played) + 2  # for the last word, and the jitter buffer
        servers.eventually(lambda: phone.evaluate(played) > drained_s)
        button(page, "7").click()
        demo.call_when(lambda record: record["dtmf"])
        button(page, "Hang up").click()
        record = demo.finished_call()
        lines = page.get_by_role("list", name="Transcript").locator("li")
        yield SimpleNamespace(
            page=page,
            answer=spoken_turns(record)[index],
            asked=lines.nth(index - 1).locator("p").inner_text(),
            replied=lines.nth(index).locator("p").inner_text(),
            delay=lines.nth(index).locator(".delay").inner_text(),
            received=to_pcm(np.frombuffer(base64.b64decode(page.evaluate(RECORDED)), np.float32)),
        )


@pytest.fixture
def calls_page(first_call):
    link(page := first_call.page, "Calls").click()
    expect(page.locator("tbody tr")).to_contain_text("Caller hung up")
    link(page, "browser").click()
    return page


def test_the_question_is_followed_by_the_answer_and_its_delay(first_call):
    assert first_call.replied == ANSWER
    shown_ms = int(re.fullmatch(r"replied in (\d+) ms", first_call.delay)[1])
    assert shown_ms == pytest.approx(1000 * first_call.answer["delay_s"], abs=1)


def test_the_browser_receives_the_answer_as_speech(first_call):
    spoken = np.concatenate(speech.stretches(first_call.received))
    words = speech.transcribe(spoken[-15 * 8000 :]).split()
    runs = {" ".join(words[at : at + n]) for at in range(len(words)) for n in (12, 14, 16)}
    assert min(speech.letter_error_rate(ANSWER, run) for run in runs) < 0.3, words


def test_the_console_has_the_key_the_quality_and_the_tool_call(calls_page):
    expect(fact(calls_page, "Keys")).to_have_text("7")
    expect(fact(calls_page, "Codec")).to_have_text("opus")
    expect(fact(calls_page, "Path")).to_have_text("direct")
    expect(fact(calls_page, "Loss to us")).to_have_text(re.compile(r"^[\d.]+%$"))
    for name in ("Jitter to us", "Jitter to them", "Round trip"):
        expect(fact(calls_page, name)).to_have_text(re.compile(r"^\d+ ms$"))
    turn = calls_page.locator(".transcript li", has_text=ANSWER).last
    turn.get_by_text("order_status").click()
    expect(turn.locator("pre:visible")).to_contain_text(["1234", ANSWER])


def test_the_waterfall_draws_each_part_of_the_delay_to_scale(first_call, calls_page):
    row = card(calls_page, "Delay before each reply").locator("li", has_text=ANSWER).last
    expect(row.locator("b")).to_have_text(first_call.delay.removeprefix("replied in "))
    widths = row.locator("i").evaluate_all(
        "bars => bars.map((bar) => bar.getBoundingClientRect().width)"
    )
    parts = np.array(list(first_call.answer["delay"].values()))
    np.testing.assert_allclose(widths / np.sum(widths), parts / parts.sum(), atol=0.03)


def test_the_recording_is_in_step_with_the_transcript(first_call, calls_page):
    answer, audio = first_call.answer, calls_page.locator("audio")
    with calls_page.expect_download() as download:
        link(calls_page, "Download").click()
    frames, rate_hz = soundfile.read(download.value.path())
    caller, agent = frames[round(rate_hz * answer["start_s"]) : round(rate_hz * answer["end_s"])].T
    assert agent.std() > max(0.01, 3 * caller.std())

    turn = calls_page.locator(".transcript li", has_text=ANSWER).last
    servers.eventually(lambda: audio.evaluate("audio => audio.readyState"))
    turn.get_by_role("button", name="Play from").click()
    servers.eventually(lambda: audio.evaluate("audio => audio.played.length"))
    began_s = audio.evaluate("audio => (audio.pause(), audio.played.start(0))")
    assert began_s == pytest.approx(answer["start_s"], abs=0.5)
    for at_s, line in (
        (answer["start_s"] + 1, ANSWER),
        (answer["start_s"] - 0.3, first_call.asked),
    ):
        audio.evaluate("(audio, at_s) => (audio.currentTime = at_s)", at_s)
        expect(calls_page.locator(".transcript [aria-current]")).to_contain_text(line)
