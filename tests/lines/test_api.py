import os
import re
import signal
import socket
from unittest import mock

import pytest
from OpenSSL import SSL

from tests.gateway.api.contract import app_without_parts
from tests.support import lines, servers, sipp
from tests.support.callers import AudioSocket, RefusedError, Sip, Twilio, WebRtc
from tests.support.lines import said, until
from tests.support.servers import ended
from trunkline.media import control
from trunkline.media.channel import Channel
from trunkline.media.transports import jsep
from trunkline.media.transports.webrtc import WebRtcTransport

TOKEN = "the-api-token"
FILES = {path: ["get"] for path in ("/", "/softphone.js", "/static/{name}", "/openapi.json")}
PATHS = app_without_parts().openapi()["paths"] | FILES
PUBLIC = {*FILES, "/healthz", "/readyz", "/metrics"}
FOR_VISITORS = {f"/v1/webrtc/{route}" for route in ("config", "offer", "rejoin", "hangup")}


@pytest.fixture(scope="module")
def with_token(tmp_path_factory):
    with lines.gateway(tmp_path_factory.mktemp("guarded"), TOKEN) as gateway:
        yield gateway


@pytest.fixture
def guarded(with_token):
    with with_token.left_as_found():
        yield with_token


def call_token(gateway, **order):
    return gateway.client.post("/v1/webrtc/tokens", json=order).json()["token"]


async def open_paths(gateway, token=None, headers=()):
    async def status(method, path):
        query = "?unknown" if path == "/v1/events" else ""  # or its answer would never end
        return (await gateway.ask(method, path + query, token, headers)).status_code

    return {
        path
        for path, methods in PATHS.items()
        for method in methods
        if await status(method, path) not in (401, 403)
    }


@pytest.mark.parametrize("section", ["http", "audiosocket"])
def test_off_loopback_it_does_not_start_without_a_token(tmp_path, section):
    env = {"TRUNKLINE_HTTP_LISTEN": "127.0.0.1:0"}
    env[f"TRUNKLINE_{section.upper()}_LISTEN"] = "192.0.2.1:8080"  # which nothing could bind
    done = servers.run("serve", "--sip", "127.0.0.1:0", env=env, cwd=tmp_path)
    assert done.returncode and "Traceback" not in done.stderr
    assert f"{section}.listen" in done.stderr and "http.token_env" in done.stderr


def test_a_blank_token_is_no_token(tmp_path):
    env = {"TRUNKLINE_HTTP_TOKEN_ENV": "API_TOKEN", "API_TOKEN": " \n"}
    done = servers.run("serve", "--http", "192.0.2.1:8080", env=env, cwd=tmp_path)
    assert done.returncode and "API_TOKEN is blank" in done.stderr


async def test_every_route_needs_the_token_and_a_call_token_opens_only_a_visitors(guarded):
    assert await open_paths(guarded, "") == await open_paths(guarded, TOKEN[:-1]) == PUBLIC
    assert await open_paths(guarded, call_token(guarded)) == PUBLIC | FOR_VISITORS
    assert await open_paths(guarded, TOKEN) == set(PATHS)


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://other.example"}, {"Host": "rebound.example"}, {"X-Forwarded-For": "::1"}],
)
async def test_on_loopback_another_origin_or_host_gets_only_the_public_files(gateway, headers):
    assert await open_paths(gateway, headers=headers) == PUBLIC


async def test_another_sites_page_may_use_a_call_token_and_read_nothing_else(gateway):
    site = {"Origin": "https://shop.example"}
    assert await open_paths(gateway, call_token(gateway), site) == PUBLIC | FOR_VISITORS
    replies = {path: await gateway.ask("OPTIONS", path, headers=site) for path in PATHS}
    shared = {p for p, reply in replies.items() if "access-control-allow-origin" in reply.headers}
    assert shared == FOR_VISITORS and all(replies[path].is_success for path in shared)


@pytest.mark.parametrize(
    ("header", "status"),
    [("Transfer-Encoding: chunked", b"411"), ("Content-Length: 999999", b"413")],
)
def test_a_large_or_unmeasured_body_is_not_waited_for(guarded, header, status):
    with socket.create_connection(("127.0.0.1", guarded.client.base_url.port), 60) as sock:
        sock.sendall(f"POST /v1/calls HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode())
        assert sock.recv(100).split()[1] == status


async def test_a_call_token_is_for_one_agent_and_one_call_at_a_time(guarded):
    token = call_token(guarded, agent="story", ttl_s=600, **{"from": "Ada"})
    with pytest.raises(RefusedError, match="403"):
        await WebRtc(guarded, "desk", token=token).__aenter__()
    for _ in range(2):
        async with WebRtc(guarded, None, token=token) as caller:
            with pytest.raises(RefusedError, match="409"):
                await WebRtc(guarded, None, token=token).__aenter__()
        call = await caller.record_when(ended)
        assert (call["agent"], call["from"]) == ("story", "Ada")


async def test_a_call_token_expires_and_another_gateways_is_no_good(guarded, gateway):
    brief, path = call_token(guarded, ttl_s=1), "/v1/webrtc/config"
    await until(
        lambda: guarded.client.get(path, headers={"Authorization": f"Bearer {brief}"}).is_error
    )
    for token in (brief, call_token(gateway)):
        with pytest.raises(RefusedError, match="401 The call token has expired"):
            await WebRtc(guarded, token=token).__aenter__()


async def test_a_hang_up_that_overtakes_its_offer_cancels_it_and_frees_the_token(guarded):
    token, key = call_token(guarded), {"key": "overtaken-" * 2}
    offer = await (caller := WebRtc(guarded, None)).offer()
    await caller.hang_up()
    assert (await guarded.ask("POST", "/v1/webrtc/hangup", token, json=key)).status_code == 204
    response = await guarded.ask("POST", "/v1/webrtc/offer", token, json=offer | key)
    assert response.status_code == 410
    async with WebRtc(guarded, None, token=token) as caller:
        await guarded.ask("POST", "/v1/webrtc/hangup", token, json={"key": "another-calls-key"})
        await caller.is_greeted()


async def test_a_token_that_has_just_expired_still_hangs_up_but_a_strangers_does_not(
    guarded, gateway
):
    async def status(token, key):
        response = await guarded.ask("POST", "/v1/webrtc/hangup", token, json={"key": key})
        return response.status_code

    headers = {"Authorization": f"Bearer {(brief := call_token(guarded, ttl_s=1))}"}
    await until(lambda: guarded.client.get("/v1/webrtc/config", headers=headers).is_error)
    assert await status(brief, "k" * 16) == 204
    assert await status(call_token(gateway), "k" * 16) == 401
    assert [await status(brief, key) for key in ("short", "k" * 65, "k" * 16 + "\n")] == [422] * 3


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("(?s).+", ""),
        ("m=audio.*", "m=audio"),
        ("m=audio", "m=video"),
        ("a=sendrecv", "a=recvonly"),
        ("opus|G722|PCM[UA]", "GSM"),
        (r"a=fingerprint.*\n", ""),
        (r"a=ice-pwd.*\n", ""),
        (r"a=setup.*\n", ""),
        ("a=candidate.*", "a=candidate:1"),
        ("a=rtpmap:96 .*", "a=rtpmap:96"),
        (r"\b96\b", "960"),
        pytest.param("a=sendrecv", "a=sendrecv" + "\na=x" * 1000, id="long"),
    ],
)
async def test_a_bad_offer_is_a_422_and_leaves_no_record(gateway, pattern, replacement):
    before, offer = gateway.calls(limit=1), await (caller := WebRtc(gateway)).offer()
    await caller.hang_up()
    offer["sdp"] = re.sub(pattern, replacement, offer["sdp"])
    response = await gateway.ask("POST", "/v1/webrtc/offer", json=offer)
    assert response.status_code == 422, response.text
    assert gateway.calls(limit=1) == before


async def test_the_lines_that_are_slow_to_parse_never_reach_the_parser():
    offer = await (caller := WebRtc(None)).offer()
    await caller.hang_up()
    parser = jsep.SessionDescription
    with mock.patch.object(parser, "parse", wraps=parser.parse) as parse:
        jsep.read_offer(offer["sdp"] + "a=rtcp-fb:* x\n" * 3000)
    assert "rtcp-fb" not in parse.call_args.args[0]


@pytest.mark.parametrize("sdp", ["NaN", r'"\ud800"', '"", "type": "offer", "\\ud800": 1'])
async def test_a_body_that_is_not_valid_is_refused_in_words(gateway, sdp):
    headers, body = {"Content-Type": "application/json"}, f'{{"sdp": {sdp}}}'
    response = await gateway.ask("POST", "/v1/webrtc/offer", headers=headers, content=body)
    assert response.status_code == 422 and "Input should be" in response.json()["detail"]


async def test_calls_are_listed_by_state_in_pages_and_in_brief(guarded):
    ids = []
    for kind in (Twilio, AudioSocket, Sip):
        async with kind(guarded) as caller:
            if kind is Sip:
                await caller.press("9#")
                await until(lambda: caller.ended)
        ids.insert(0, (await caller.record_when(ended))["id"])
    async with AudioSocket(guarded) as live:
        assert [call["id"] for call in guarded.calls(state="live")] == [live.id]
        assert [call["id"] for call in guarded.calls(limit=4)] == [live.id, *ids]
        first = guarded.client.get("/v1/calls?state=ended&limit=2").json()
        rest = guarded.calls(state="ended", cursor=first["next"])
        assert [call["id"] for call in first["calls"] + rest[:1]] == ids
        assert guarded.calls(state="live", cursor=live.id) == []
    whole, brief = first["calls"][0], guarded.calls(cursor=live.id, brief=True)[0]
    assert whole["sip"] and len(whole["turns"]) > 1
    assert brief == whole | {"sip": [], "turns": whole["turns"][-1:]}
    assert guarded.client.get("/v1/calls?state=other").status_code == 422


async def test_a_refused_transfer_says_why_and_leaves_the_caller_with_the_agent(gateway, tmp_path):
    async def transfer(to):
        return await gateway.ask("POST", f"{caller.path}/transfer", json={"to": to})

    with sipp.callee(tmp_path, "callee_refuses") as busy:
        async with AudioSocket(gateway) as caller:
            await caller.is_greeted()
            responses = [await transfer(to) for to in ("no such place!", "+15550199", busy.uri)]
            assert [response.status_code for response in responses] == [422, 403, 409]
            assert "busy" in responses[-1].text
            await caller.record_when(lambda call: "could not reach anyone." in said(call)[-1])
            await caller.is_answered()
        await caller.record_when(ended)
        assert (await transfer(busy.uri)).json() == {"detail": "The call has ended."}


async def test_the_death_of_the_webrtc_process_costs_only_its_own_calls(gateway):
    async with Sip(gateway) as phone, WebRtc(gateway) as lost:
        await phone.is_greeted()
        (pid,) = [pid for pid, command in gateway.children().items() if "webrtc_process" in command]
        os.kill(pid, signal.SIGKILL)
        assert (await lost.record_when(ended))["end_reason"] == "media_lost"
        await phone.is_answered()
        async with WebRtc(gateway) as browser:
            await browser.is_greeted()


async def test_a_goodbye_that_fails_frees_the_port_and_does_not_reach_the_process():
    """As when a peer leaves a new DTLS handshake unfinished."""
    offer = await (caller := WebRtc(None)).offer()
    await caller.hang_up()
    order = control.WebRtc(offer["sdp"], "127.0.0.1", "", [])
    sock = socket.socket(type=socket.SOCK_DGRAM)
    wire = WebRtcTransport(Channel(16_000, 60), jsep.read_offer(order.offer), [sock], order)
    sock.bind(("127.0.0.1", 0))
    wire.close()
    with mock.patch("aiortc.RTCSctpTransport.stop", side_effect=SSL.WantReadError):
        await wire.run()
    await until(lambda: sock.fileno() < 0)
