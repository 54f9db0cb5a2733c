"""supervisor.js in Chromium, on a call from a real SIP phone."""

import numpy as np
import pytest

from tests.support.pjsua import pjsua
from tests.support.servers import eventually
from tests.support.signals import tone
from tests.support.softphone import AGENT_HZ
from trunkline.media.audio.pcm import to_pcm

CALLER_HZ, SUPERVISOR_HZ = 2000, 1000
BEEPS = np.pad(to_pcm(tone(SUPERVISOR_HZ, 0.5)), (0, 4000))  # a steady tone is suppressed as noise
SET_UP = """async (id) => {
  const { Supervisor } = await import("./static/supervisor.js");
  const { getUserMedia } = MediaDevices.prototype, { play } = HTMLMediaElement.prototype;
  const context = new AudioContext({ sampleRate: 16000 });
  const ear = new AnalyserNode(context, { smoothingTimeConstant: 0 });
  HTMLMediaElement.prototype.play = function () {
    context.createMediaStreamSource(this.srcObject).connect(ear);
    return play.call(this);
  };
  MediaDevices.prototype.getUserMedia = async function (wanted) {
    const stream = await getUserMedia.call(this, wanted);
    [window.microphone] = stream.getTracks();
    return stream;
  };
  window.hears = (hertz) => {
    const levels = new Float32Array(ear.frequencyBinCount);
    ear.getFloatFrequencyData(levels);
    return levels[Math.round((hertz * ear.fftSize) / context.sampleRate)] > -50;
  };
  window.changes = [];
  window.supervisor = new Supervisor(id, (...change) => changes.push(change));
}"""


def supervise(page, gateway):
    page.goto(gateway.http)
    page.evaluate(SET_UP, gateway.call_when(lambda call: call["state"] == "active")["id"])


def until(page, script):
    eventually(lambda: page.evaluate(script), 60)


@pytest.fixture
def phone(gateway, network, tmp_path):
    with pjsua(tmp_path, network, "127.0.0.4", "PCMU") as phone:
        phone.dial(gateway.uri("desk"))
        phone.wait_for(stage="CONFIRMED")
        yield phone


def test_a_supervisor_listens_takes_over_and_hands_back(gateway, launch, phone):
    with launch(BEEPS) as chromium, chromium.page() as page:
        supervise(page, gateway)
        page.evaluate("supervisor.listen()")
        assert page.evaluate("[supervisor.state, window.microphone]") == ["listening", None]
        phone.whistle(CALLER_HZ)
        until(page, f"hears({CALLER_HZ})")
        phone.say([])

        page.evaluate("supervisor.takeOver()")
        assert page.evaluate("microphone.getSettings().echoCancellation")
        phone.hears(SUPERVISOR_HZ)
        until(page, f"!hears({CALLER_HZ})")
        phone.whistle(CALLER_HZ)
        until(page, f"hears({CALLER_HZ})")
        phone.say([])

        phone.forget()
        page.evaluate("supervisor.handBack()")
        until(page, f"hears({AGENT_HZ})")
        phone.hears(AGENT_HZ)
        assert page.evaluate("microphone.readyState") == "ended"

        page.evaluate("supervisor.takeOver()")
        page.evaluate("microphone.dispatchEvent(new Event('ended'))")
        until(page, "changes.at(-1)[1].includes('microphone has stopped')")
        phone.hang_up()
        until(page, "supervisor.state === 'idle'")
        states = ["connecting", *["listening", "talking"] * 2, "listening", "listening", "idle"]
        assert page.evaluate("changes.map(([state]) => state)") == states
        assert page.evaluate("changes.at(-1)[1]") == ""
        assert "has ended" in page.evaluate("supervisor.listen().catch((error) => error.message)")
    steps = [(step["kind"], step["outcome"]) for step in gateway.finished_call()["steps_in"]]
    assert steps == [("listen", "call_ended"), *[("take_over", "handed_back")] * 2]


def test_the_agent_has_the_call_again_when_the_browser_dies(gateway, launch, phone):
    with launch(BEEPS) as chromium, chromium.page() as page:
        supervise(page, gateway)
        page.evaluate("supervisor.takeOver()")
        phone.hears(SUPERVISOR_HZ)
        phone.forget()
        chromium.kill()
    phone.hears(AGENT_HZ)
    call = gateway.call_when(lambda call: call["turns"][-1]["text"].endswith("How can I help?"))
    assert call["steps_in"][1]["outcome"] == "lost"
    gateway.converse(phone)
