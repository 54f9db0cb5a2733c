"""What happens within a call that is up: changes, keys, timers and transfers."""

import pytest

from trunkline.gateway.sip.sessions.refer import Outcome
from trunkline.gateway.sip.sessions.session import Connected, Ended, InfoDtmf

TIMER = {"Supported": "timer", "Session_Expires": "1800"}
WITH_UPDATE = {"Allow": "INVITE, ACK, BYE, UPDATE"}


def test_an_options_ping_during_the_invite_is_answered_by_itself(peer):
    peer.send("INVITE", body=peer.sdp())
    (ok,) = peer.send("OPTIONS", Call_ID="ping")
    assert (ok.code, ok.cseq.method) == (200, "OPTIONS")
    peer.calls[0].answer(20000)
    assert [(m.code, m.cseq.method) for m in peer.take()] == [(200, "INVITE")]


def test_a_second_invite_belongs_to_its_dialog_and_an_unknown_extension_gets_420(peer):
    peer.confirmed()
    (refusal,) = peer.send("INVITE", 2, peer.sdp(), Require="timer, precondition")
    assert (refusal.code, refusal.headers["Unsupported"]) == (420, "precondition")
    assert peer.codes("INVITE", 3, peer.sdp(), Require="timer") == [200]
    peer.send("ACK", 3)
    assert len(peer.calls) == 1 and not peer.calls[0].ended


def test_update_changes_the_media_without_an_ack(peer):
    peer.confirmed()
    (ok,) = peer.send("UPDATE", 2, peer.sdp("9", "a=sendonly", port=4100))
    route = peer.events[-1].route
    assert b"a=recvonly" in ok.body and (route.codec, route.port, route.sending) == (
        "G722",
        4100,
        False,
    )
    assert [m.body for m in peer.send("UPDATE", 3)] == [b""] and peer.take(after_s=60) == []


def test_an_offer_is_found_beside_isup(peer):
    parts = [("application/isup;version=itu-t92+", "\x01\x00"), ("application/sdp", peer.sdp("8"))]
    body = "".join(f"--b1\r\nContent-Type: {kind}\r\n\r\n{text}\r\n" for kind, text in parts)
    peer.confirmed(body=body + "--b1--\r\n", Content_Type='multipart/mixed;boundary="b1"')
    assert peer.events[0].route.codec == "PCMA"


@pytest.mark.parametrize(
    ("kind", "body", "key"),
    [
        ("application/dtmf-relay", "Signal=5\r\nDuration=160\r\n", "5"),
        ("application/dtmf-relay", "Duration=100\nsignal = 11\n", "#"),
        ("Application/DTMF-Relay", "Signal= *\r\n", "*"),
        ("application/dtmf-relay", "Signal=d", "D"),
        ("application/dtmf", "10", "*"),
        ("application/dtmf", "#\r\n", "#"),
        ("application/dtmf-relay", "Signal=16\r\n", None),
        ("application/dtmf-relay", "Duration=160\r\n", None),
        (None, "", None),
    ],
)
def test_dtmf_comes_by_info_once_each(peer, kind, body, key):
    peer.confirmed()
    assert [peer.codes("INFO", 2, body, Content_Type=kind) for _ in range(2)] == [[200]] * 2
    assert peer.events[1:] == [InfoDtmf(key)] * bool(key)


def test_other_infos_and_notifies_are_refused_and_the_call_goes_on(peer):
    peer.confirmed()
    assert peer.codes("INFO", 2, "<x/>", Content_Type="application/xml") == [415]
    assert peer.codes("NOTIFY", 3, Event="message-summary") == [489]
    assert peer.codes("NOTIFY", 4, Event="refer") == [481]
    assert peer.codes("REFER", 5, Refer_To="<sip:+19005550100@127.0.0.9>") == [403]
    assert not peer.calls[0].ended


def test_a_required_100rel_is_repeated_until_its_prack(peer):
    peer.send("INVITE", body=peer.sdp(), Require="100rel")
    peer.calls[0].ring()
    first, *repeats = peer.take(after_s=2)
    assert first.headers["Require"] == "100rel" and len(repeats) == 2
    to, number = first.headers["To"], int(first.headers["RSeq"])
    assert peer.codes("PRACK", 2, To=to, RAck=f"{number + 1} 1 INVITE") == [481]
    assert peer.codes("PRACK", 3, To=to, RAck=f"{number} 1 INVITE") == [200]
    assert peer.take(after_s=40) == []


def test_a_call_whose_prack_never_comes_is_refused(peer):
    peer.send("INVITE", body=peer.sdp(), Require="100rel")
    peer.calls[0].ring()
    assert peer.take(after_s=32)[-1].code == 504 and peer.events == [Ended("no_ack")]


def test_the_peers_refreshes_keep_a_call_up_and_their_absence_ends_it(peer):
    ok = peer.confirmed(**TIMER)
    assert (ok.headers["Session-Expires"], ok.headers["Require"]) == ("1800;refresher=uac", "timer")
    for cseq in range(2, 8):
        assert peer.take(after_s=900) == []
        (again,) = peer.send("INVITE", cseq, peer.sdp(), **TIMER)
        assert again.body == ok.body
        peer.send("ACK", cseq)
    assert peer.take(after_s=1767) == []
    assert peer.take(after_s=1)[0].method == "BYE" and peer.events[-1] == Ended("session_expired")


@pytest.mark.parametrize(("allow", "method"), [({}, "INVITE"), (WITH_UPDATE, "UPDATE")])
@pytest.mark.parametrize(
    "asking", [{**TIMER, "Session_Expires": "1800;refresher=uas"}, {"Session_Expires": "1800"}]
)
def test_we_refresh_at_half_the_interval_when_it_falls_to_us(peer, asking, allow, method):
    ok = peer.confirmed(**asking, **allow)
    assert ok.headers["Session-Expires"] == "1800;refresher=uas"
    for _ in range(3):
        assert peer.take(after_s=899) == []
        (refresh,) = peer.take(after_s=1)
        assert (refresh.method, refresh.headers["Session-Expires"]) == (
            method,
            "1800;refresher=uac",
        )
        assert refresh.body == (ok.body if method == "INVITE" else b"")
        acks = peer.reply(
            refresh, 200, peer.sdp() * (method == "INVITE"), Session_Expires="1800;refresher=uac"
        )
        assert [m.cseq.sequence for m in acks] == [refresh.cseq.sequence] * (method == "INVITE")
    assert not peer.calls[0].ended


def test_the_refresher_is_read_anew_from_each_transaction(peer):
    peer.confirmed(**TIMER | {"Session_Expires": "1800;refresher=uas"}, **WITH_UPDATE)
    (refresh,) = peer.take(after_s=900)
    peer.reply(refresh, 200, Session_Expires="1800;refresher=uas")  # which is now the peer
    assert peer.take(after_s=1000) == []
    peer.send("UPDATE", 2, **TIMER | {"Session_Expires": "600;refresher=uas"})  # and now us
    assert [m.method for m in peer.take(after_s=300)] == ["UPDATE"]


def test_crossing_reinvites_get_491_and_ours_is_tried_again(peer):
    peer.confirmed(Session_Expires="1800")
    (ours,) = peer.take(after_s=900)
    assert peer.codes("INVITE", 2, peer.sdp()) == peer.codes("UPDATE", 3, peer.sdp()) == [491]
    peer.send("ACK", 2, branch="INVITE2")
    assert [m.method for m in peer.reply(ours, 491)] == ["ACK"]
    again = peer.take(after_s=2)[0]
    assert (again.method, again.cseq.sequence) == ("INVITE", ours.cseq.sequence + 1)
    peer.reply(again, 200, peer.sdp())
    assert peer.take(after_s=800) == [] and not peer.calls[0].ended


@pytest.mark.parametrize("code", [None, 481])
def test_a_refresh_that_finds_nobody_ends_the_call(peer, code):
    peer.confirmed(Session_Expires="1800")
    (refresh,) = peer.take(after_s=900)
    sent = peer.reply(refresh, code) if code else peer.take(after_s=32)
    assert sent[-1].method == "BYE" and peer.events[-1] == Ended("session_expired")


def test_too_short_an_interval_gets_422(peer):
    (refusal,) = peer.send("INVITE", body=peer.sdp(), **TIMER | {"Session_Expires": "30"})
    assert (refusal.code, refusal.headers["Min-SE"]) == (422, "90")


@pytest.fixture
def refer(peer):
    peer.confirmed()
    peer.outcomes = []
    peer.calls[0].refer(
        "sip:200@pbx", {"User-to-User": "4a;encoding=hex"}, 30, peer.outcomes.append
    )
    return peer.take()[0]


def notify(peer, cseq, status="", state="active", event="refer"):
    body = status and f"SIP/2.0 {status}\r\n"
    return peer.codes(
        "NOTIFY", cseq, body, Event=event, Subscription_State=state, Content_Type="message/sipfrag"
    )


def test_a_transfer_is_done_only_by_a_2xx_in_a_notify(peer, refer):
    assert (refer.headers["Refer-To"], refer.headers["User-to-User"]) == (
        "<sip:200@pbx>",
        "4a;encoding=hex",
    )
    peer.reply(refer, 202)
    assert notify(peer, 2, "100 Trying") == notify(peer, 3, "200 OK", event="refer;id=77") == [200]
    assert peer.outcomes == []
    notify(peer, 4, "200 OK", "terminated", event=f"refer;id={refer.cseq.sequence}")
    peer.take(after_s=60)
    assert peer.outcomes == [Outcome("answered", "200 OK")]


@pytest.mark.parametrize(
    ("code", "last", "outcome"),
    [
        (403, None, "failed"),
        (None, None, "no_answer"),
        (202, ("486 Busy Here", "terminated"), "busy"),
        (202, ("", "terminated;reason=noresource"), "unconfirmed"),
        (202, ("100 Trying", "terminated"), "unconfirmed"),
        (202, ("180 Ringing", "active"), "no_answer"),
    ],
)
def test_a_transfer_that_fails_keeps_the_caller(peer, refer, code, last, outcome):
    if code:
        peer.reply(refer, code)
    if last:
        assert notify(peer, 2, *last) == [200]
    peer.take(after_s=100)
    assert [each.name for each in peer.outcomes] == [outcome]
    assert [type(event) for event in peer.events] == [Connected]


def test_a_refer_is_not_sent_again_after_its_outcome(peer, refer):
    peer.take(after_s=30)
    assert len(peer.outcomes) == 1 and peer.take(after_s=10) == []


def test_a_success_that_comes_too_late_to_report_still_ends_the_call(peer, refer):
    peer.reply(refer, 202)
    peer.take(after_s=31)
    assert notify(peer, 2, "200 OK", "terminated") == [200, "BYE"]
    assert len(peer.outcomes) == 1 and peer.events[-1] == Ended("transferred")


def test_a_notify_that_the_bye_has_overtaken_still_counts(peer, refer):
    peer.reply(refer, 202)
    assert peer.codes("BYE", 3) == [200]
    peer.take(after_s=1)
    assert notify(peer, 2, "200 OK", "terminated") == [200]
    assert [each.name for each in peer.outcomes] == ["answered"] and not peer.agent.sessions


def test_the_ladder_has_every_message_once_and_no_secret(peer):
    key = "A" * 40
    offer = peer.sdp("0", f"a=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{key}|2^31")
    secrets = {
        "Authorization": 'Digest username="u",\r\n response="hunter1"',
        "X_Carrier_Token": "hunter2",
        "Contact": "<sip:100:hunter3@127.0.0.2:5070>",
    }
    ok = peer.answered(offer.replace("RTP/AVP", "RTP/SAVP"), **secrets)
    peer.take(after_s=2)
    peer.send("ACK")
    peer.send("INFO", 2, "Signal=7", Content_Type="application/dtmf-relay")
    steps = peer.calls[0].ladder.steps
    assert [
        (step.direction, step.message.split()[step.direction == "out"], step.repeats)
        for step in steps
    ] == [
        ("in", "INVITE", 0),
        ("out", "100", 0),
        ("out", "200", 2),
        ("in", "ACK", 0),
        ("in", "INFO", 0),
        ("out", "200", 0),
    ]
    text, our_key = (
        "".join(step.message for step in steps),
        ok.body.decode().split("inline:")[1][:40],
    )
    assert "m=audio 4000" in text and steps[3].at_s == 2
    assert [word for word in ("hunter", key, our_key, "Signal") if word in text] == []


def test_a_long_calls_ladder_keeps_its_start_and_its_end(peer):
    peer.confirmed()
    for cseq in range(2, 300):
        peer.send("OPTIONS", cseq)
    steps = peer.calls[0].ladder.steps
    assert len(steps) == 100 and "INVITE" in steps[0].message and "299 OPTIONS" in steps[-1].message


def test_a_late_notify_without_an_id_is_about_the_first_refer(peer, refer):
    peer.reply(refer, 202)
    peer.take(after_s=31)
    peer.calls[0].refer("sip:201@pbx", {}, 30, peer.outcomes.append)
    peer.reply(peer.take()[0], 202)
    notify(peer, 2, "480 Unavailable", "terminated")
    notify(peer, 3, "200 OK", "terminated")
    assert [each.name for each in peer.outcomes] == ["no_answer", "answered"]
