import subprocess

import numpy as np

from tests.support import servers, speech
from tests.support.sipp import callee, caller, sipp, sipp_command
from trunkline.media.audio.g711 import LAWS


def test_sipps_own_caller_completes_overlapping_calls(loadtest, tmp_path):
    sipp(tmp_path, loadtest, "uac", "-m", "40", "-r", "20", "-d", "1500")
    servers.eventually(lambda: all(call["state"] == "ended" for call in loadtest.calls()))
    calls = loadtest.calls()[:40]
    assert {(call["end_reason"], call["codec"]) for call in calls} == {("caller_hangup", "PCMU")}
    assert len({call["sip_call_id"] for call in calls}) == 40
    assert all(call["media"]["rtp_sent"] > 0 for call in calls)


def test_late_offer_options_hold_and_a_change_of_codec(loadtest, tmp_path):
    sipp(tmp_path, loadtest, "reinvite")
    assert loadtest.finished_call()["codec"] == "PCMA"


def test_calls_in_and_out_over_ipv6_carry_rtp_both_ways(tmp_path):
    config = servers.replay_config(tmp_path)
    with servers.gateway(tmp_path, "--config", config, "--sip", "[::1]:0") as gateway:
        with caller(tmp_path, gateway, "caller_stays", "-rtp_echo") as phone:
            (call,) = servers.eventually(gateway.calls)
            gateway.hang_up(gateway.call_when(call, servers.has_turns))
            assert phone.succeeded()
        with callee(tmp_path, "callee_stays", "-rtp_echo", host="::1") as phone:
            gateway.hang_up(gateway.call_when(gateway.dial(phone.uri), servers.has_turns))
            assert phone.succeeded()
        calls = gateway.calls()
    assert [call["direction"] for call in calls] == ["outbound", "inbound"]
    for call in calls:
        assert call["media"]["rtp_received"] > 0  # all of it is the echo of ours
        assert all(step["peer"].startswith("udp:[::1]:") for step in call["sip"])
        assert any(s["direction"] == "out" and "c=IN IP6 ::1" in s["message"] for s in call["sip"])


def test_real_speech_is_transcribed_within_a_tenth_of_its_words(tmp_path):
    script = list(speech.prompts(24).items())
    config = tmp_path / "listen.toml"
    config.write_text('[voice]\nengine = "replay"\n[agents.ear]\nfallback = "Go on."')
    with servers.gateway(tmp_path, "--config", config, env=servers.REAL_MODELS) as gateway:
        callers = []
        for number in range(3):
            (folder := tmp_path / str(number)).mkdir()
            parts = [
                part
                for name, _ in script[number::3]
                for part in (speech.pause(1.5), speech.prompt(name))
            ]
            pcm = np.concatenate([*parts, speech.pause(5)])
            (folder / "speech.alaw").write_bytes(LAWS["PCMA"].encode(pcm))
            command = sipp_command(gateway, "speak", "-s", number, "-d", len(pcm) // 8)
            callers.append(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL))
        assert [caller.wait() for caller in callers] == [0, 0, 0]
        calls = sorted(gateway.calls(), key=lambda call: call["to"])

    said = " ".join(text for number in range(3) for _, text in script[number::3])
    heard = " ".join(
        turn["text"] for call in calls for turn in call["turns"] if turn["role"] == "caller"
    )
    error_rate = speech.word_error_rate(said, heard)
    print(f"WER {error_rate:.1%} over {len(said.split())} words\n{said}\n{heard}")
    assert error_rate <= 0.10
