"""Real calls on one gateway of a fleet, steered through another."""

import asyncio
import contextlib
import io
import wave

import httpx
import numpy as np
import pytest
from aiortc import RTCSessionDescription

from tests.fleet.parts import Parts, linked
from tests.support import callers, lines, sipp
from tests.support.callers import HUM_HZ, RefusedError, seconds_of
from tests.support.lines import GREETING, STORY, said, until
from tests.support.servers import ended
from tests.support.signals import tone
from trunkline.media.audio.pcm import to_pcm
from trunkline.media.detect import dtmf_tones
from trunkline.settings.agents import PhraseSettings

pytestmark = pytest.mark.realtime
TOKEN, CALLER_HZ, SUPERVISOR_HZ = "api-token-of-the-fleet", 2000, 1000
BACK = "This is the assistant again. How can I help?"
AGENT = """
from trunkline import Agent, Call

agent = Agent()

@agent.tool
async def pay(call: Call) -> str:
    await call.collect_digits("Your PIN?", count=4, secure=True, wait_s=120)
    return "Paid."
"""
CONFIG = f"""
[http]
token_env = "API_TOKEN"
[audiosocket]
listen = "127.0.0.1:0"
[twilio]
listen = "127.0.0.1:0"
url = "{lines.TWILIO_URL}"
auth_token_env = "TWILIO_TOKEN"
[agents.desk]
python = "desk.py:agent"
greeting = "{GREETING}"
silence_s = 0
intents.pay = {{ examples = ["1#"], tool = "pay" }}
[agents.story]
greeting = "{3 * STORY}"
silence_s = 0
record = true
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder, headers = tmp_path_factory.mktemp("fleet"), {"Authorization": f"Bearer {TOKEN}"}
    (folder / "desk.py").write_text(AGENT)
    with Parts(folder, CONFIG, API_TOKEN=TOKEN, TWILIO_TOKEN=lines.TWILIO_TOKEN) as parts:
        parts.worker()
        gateways = []
        for server in (parts.gateway("home"), parts.gateway("other")):
            options = {"headers": headers | {"Connection": "close"}, "trust_env": False}
            client = parts.enter_context(httpx.Client(base_url=server.http, timeout=60, **options))
            linked(client, 1)
            gateways.append(lines.Gateway(server, client))
        yield gateways


@pytest.fixture
def home(fleet):
    return fleet[0]


@pytest.fixture
def other(fleet):
    return fleet[1]


class Supervisor(callers.WebRtc):
    """Its microphone whistles all the time."""

    def __init__(self, gateway, caller):
        super().__init__(gateway, _call=caller.path)

    async def __aenter__(self):
        async with self._stack:
            await until(lambda: self.gateway.client.get(self._call).is_success)
            offer = {"type": "offer", "sdp": (await self.offer())["sdp"]}
            self._stack.push_async_callback(self.hang_up)
            response = await self.gateway.ask("POST", f"{self._call}/listeners", json=offer)
            if response.is_error:
                raise RefusedError(response.status_code)
            answer = response.json()
            self.path = f"{self._call}/listeners/{answer.pop('id')}/take-over"
            await self._peer.setRemoteDescription(RTCSessionDescription(**answer))
            self._start(self._listen(self._peer.getReceivers()[0].track))
            await until(lambda: len(self._heard) > 1)
            self._stack = self._stack.pop_all()
        return self

    def _next(self, size=160):
        return to_pcm(tone(SUPERVISOR_HZ, 0.02, level=0.2))

    async def take_over(self):
        """Asks again for as long as the recording notice plays."""
        async with asyncio.timeout(60):
            while refused(response := await self.gateway.ask("PUT", self.path), 409, "notice"):
                await asyncio.sleep(0.1)
        return response


@contextlib.contextmanager
def whistling(caller):
    async def whistle():
        while True:
            await caller.say(to_pcm(tone(CALLER_HZ, 1, level=0.6)))

    task = asyncio.create_task(whistle())
    try:
        yield
    finally:
        task.cancel()


async def hears_more(party, hertz):
    before_s = party.heard_s(hertz)
    async with asyncio.timeout(60):
        while party.heard_s(hertz) < before_s + 0.3:
            await asyncio.sleep(0.25)  # a look is costly, and the callers share this thread


async def say(gateway, caller, text):
    await until(lambda: gateway.client.get(caller.path).is_success)
    return await gateway.ask("POST", f"{caller.path}/say", json={"text": text})


def refused(response, status, words):
    return response.status_code == status and words in response.json()["detail"]


def steps(call):
    return [(step["kind"], step["outcome"]) for step in call["steps_in"]]


@pytest.mark.parametrize("kind", [callers.Sip, callers.WebRtc, callers.Twilio, callers.AudioSocket])
async def test_a_supervisor_listens_talks_and_leaves_on_every_kind_of_line(home, other, kind):
    async with kind(home, "story") as caller:
        async with Supervisor(other, caller) as supervisor:
            await hears_more(supervisor, HUM_HZ)
            with whistling(caller):
                await hears_more(supervisor, CALLER_HZ)
                assert caller.heard_s(SUPERVISOR_HZ) == 0
                assert (await supervisor.take_over()).status_code == 204
                await hears_more(caller, SUPERVISOR_HZ)
                agent_s = caller.heard_s()
                await hears_more(supervisor, CALLER_HZ)
                await hears_more(caller, SUPERVISOR_HZ)
            assert caller.heard_s() == agent_s and supervisor.heard_s(SUPERVISOR_HZ) == 0
            assert refused(await say(other, caller, "Hello."), 409, "taken this call over")
        await hears_more(caller, HUM_HZ)
        await caller.record_when(lambda call: any(BACK.startswith(t) for t in said(call)))
        call = (await other.ask("DELETE", caller.path)).json()
    assert steps(call) == [("listen", "left"), ("take_over", "left")]
    listened, talked = call["steps_in"]
    assert call["answered_at"] < listened["started_at"] < talked["started_at"] < talked["ended_at"]
    with wave.open(io.BytesIO(home.client.get(f"{caller.path}/recording").content)) as file:
        left, right = np.frombuffer(file.readframes(-1), "<i2").reshape(-1, 2).T
        assert seconds_of(CALLER_HZ, left, file.getframerate()) > 0.5
        assert seconds_of(SUPERVISOR_HZ, right, file.getframerate()) > 0.5


async def test_one_talks_at_a_time_and_the_agent_returns_when_a_browser_dies(home, other):
    async with (
        callers.Sip(home) as caller,
        Supervisor(other, caller) as first,
        Supervisor(home, caller) as second,
    ):
        await first.take_over()
        assert refused(await second.take_over(), 409, "taken this call over")
        assert (await home.ask("DELETE", second.path)).status_code == 204  # which is not its to end
        await hears_more(second, SUPERVISOR_HZ)
        await first.vanish()
        await caller.record_when(lambda call: said(call)[-1:] == [BACK])
        await second.take_over()
        await other.ask("DELETE", second.path)
        await second.take_over()
        call = (await other.ask("DELETE", caller.path)).json()
        await until(lambda: second.ended)
    outcomes = [outcome for kind, outcome in steps(call) if kind == "take_over"]
    assert outcomes == ["lost", "handed_back", "call_ended"]
    assert all(step["ended_at"] for step in call["steps_in"])
    assert refused(await second.take_over(), 409, "ended")


async def test_nothing_of_a_secure_entry_reaches_a_listener(home, other):
    """A phone that has sent keys as events may sound them too, and that counts for nothing."""
    async with callers.Sip(home) as caller, Supervisor(other, caller) as supervisor:
        await caller.is_greeted()
        await caller.press("1#")
        await caller.record_when(lambda call: said(call)[-1].endswith("Your PIN?"))
        assert refused(await supervisor.take_over(), 409, "secure entry")
        assert refused(await say(other, caller, "Hello."), 409, "secure entry")
        await caller.say(
            np.concatenate([to_pcm(tone(CALLER_HZ, 0.5)), dtmf_tones.sound("5", 0, 4000, 8000)])
        )
        await caller.press("5959")
        await caller.record_when(lambda call: said(call)[-1].endswith("Paid."))
        pitches_hz = CALLER_HZ, 770, 1336
        assert supervisor.heard_s() and not any(map(supervisor.heard_s, pitches_hz))
        with whistling(caller):
            await hears_more(supervisor, CALLER_HZ)


async def test_a_bridged_call_can_be_listened_to_but_has_no_agent_to_steer(home, other, tmp_path):
    with sipp.callee(tmp_path, "callee_stays", "-rtp_echo") as human:
        async with callers.AudioSocket(home) as caller, Supervisor(other, caller) as supervisor:
            await supervisor.take_over()
            await other.ask("POST", f"{caller.path}/transfer", json={"to": human.uri})
            with whistling(caller):
                await hears_more(caller, CALLER_HZ)
                await hears_more(supervisor, CALLER_HZ)
            assert refused(await supervisor.take_over(), 409, "transferred")
            assert refused(await say(other, caller, "Hello."), 409, "transferred")
            await caller.hang_up()
            call = await caller.record_when(ended)
    assert steps(call) == [("listen", "call_ended"), ("take_over", "transferred")]
    assert BACK not in said(call)


async def test_a_take_over_outlasts_the_last_worker_and_can_end_in_a_transfer(tmp_path):
    """The transfer's target sends no audio, so its line is lost in the end."""
    config = f'[media]\ntimeout_s = 6\n[agents.desk]\ngreeting = "{GREETING}"\nsilence_s = 0\n'
    with Parts(tmp_path, config) as parts, sipp.callee(tmp_path, "callee_stays") as human:
        worker, server = parts.worker(), parts.gateway()
        options = {"headers": {"Connection": "close"}, "trust_env": False, "timeout": 60}
        client = parts.enter_context(httpx.Client(base_url=server.http, **options))
        linked(client, 1)
        gateway = lines.Gateway(server, client)
        async with (
            callers.Sip(gateway) as left,
            Supervisor(gateway, left) as leaving,
            callers.Sip(gateway) as moved,
            Supervisor(gateway, moved) as moving,
        ):
            for supervisor in (leaving, moving):
                assert (await supervisor.take_over()).status_code == 204
            worker.kill()
            await asyncio.to_thread(linked, client, 0)
            for _ in range(8):  # for longer than another worker is looked for
                await hears_more(left, SUPERVISOR_HZ)
            await gateway.ask("DELETE", leaving.path)
            order = {"to": human.uri, "warm": True}  # since a REFER would leave no line to lose
            response = await gateway.ask("POST", f"{moved.path}/transfer", json=order)
            assert response.status_code == 200, response.text
            lost, transferred = await left.record_when(ended), await moved.record_when(ended)
    assert (lost["end_reason"], lost["ended_by"]) == ("worker_lost", "gateway")
    assert said(lost)[-1] == PhraseSettings().unavailable and BACK not in said(lost)
    assert (transferred["end_reason"], transferred["ended_by"]) == ("transferred", None)
    assert transferred["end_detail"] == "the line to the transfer's target was lost: media_timeout"


@pytest.mark.parametrize(
    ("scenario", "reason", "party"),
    [
        ("callee_hangs_up", "caller_hangup", "callee"),
        ("callee_refuses", "busy", "callee"),
        ("callee_stays", "api_hangup", "operator"),
    ],
)
async def test_an_outbound_calls_record_names_who_ended_it(home, tmp_path, scenario, reason, party):
    with sipp.callee(tmp_path, scenario) as phone:
        call = (await home.ask("POST", "/v1/calls", json={"to": phone.uri, "agent": "desk"})).json()
        path = f"/v1/calls/{call['id']}"
        if party == "operator":
            await until(lambda: home.client.get(path).json()["answered_at"])
            await home.ask("DELETE", path)
        await until(lambda: ended(home.client.get(path).json()))
    call = home.client.get(path).json()
    assert (call["direction"], call["end_reason"], call["ended_by"]) == ("outbound", reason, party)


async def test_text_is_said_after_the_greeting_and_the_answer_says_what_was_heard(home, other):
    async with callers.Sip(home) as caller:
        response = await say(other, caller, "We close at noon.")
        assert response.json() == {"heard": "We close at noon.", "interrupted": False}
        await caller.hears(GREETING, "We close at noon.")
        for text in ("", " … ", "a" * 1001, 5):
            assert refused(await say(other, caller, text), 422, "text")
        call = (await other.ask("DELETE", caller.path)).json()
    turns = [(turn["role"], turn["text"], turn["source"]) for turn in call["turns"]]
    assert turns == [("agent", GREETING, None), ("agent", "We close at noon.", "api")]
    assert steps(call) == [("say", "heard")]
    assert refused(await say(other, caller, "Hello."), 409, "ended")


async def test_a_backlog_is_refused_and_the_calls_end_answers_all_that_wait(home):
    async with callers.Sip(home, "story") as caller, httpx.AsyncClient(trust_env=False) as client:
        url, options = f"{home.server.http}{caller.path}/say", {"headers": home.client.headers}
        sent = [client.post(url, json={"text": "Hi."}, timeout=60, **options) for _ in range(6)]
        answers = asyncio.as_completed(sent)
        assert refused(await next(answers), 429, "waiting")
        await caller.hang_up()
        assert [refused(await each, 409, "ended") for each in answers] == [True] * 5


async def test_a_ringing_call_takes_no_text(home, tmp_path):
    with sipp.callee(tmp_path, "callee_rings") as phone:
        call = (await home.ask("POST", "/v1/calls", json={"to": phone.uri, "agent": "desk"})).json()
        path = f"/v1/calls/{call['id']}"
        assert refused(await home.ask("POST", f"{path}/say", json={"text": "Hi."}), 409, "answered")
        await home.ask("DELETE", path)


async def test_listening_takes_the_apis_token_and_an_offer_that_can_be_used(home, other):
    call_token = (await home.ask("POST", "/v1/webrtc/tokens", json={})).json()["token"]
    offer = {"type": "offer", "sdp": "v=0"}
    async with callers.Sip(home) as caller:
        for method, tail, body in (
            ("POST", "say", {"text": "Hi."}),
            ("POST", "listeners", offer),
            ("PUT", f"listeners/{16 * '0'}/take-over", None),
        ):
            for token in (call_token, ""):
                response = await home.ask(method, f"{caller.path}/{tail}", token, json=body)
                assert response.status_code == 401
        assert refused(await home.ask("PUT", f"{caller.path}/{tail}"), 404, "listener")
        assert refused(await home.ask("POST", f"{caller.path}/listeners", json=offer), 422, "offer")
        assert (await home.ask("DELETE", caller.path)).json()["steps_in"] == []
