"""A call token places one call at a time, across the gateways that share a Redis."""

import asyncio
import contextlib
import signal

import httpx
import psutil
import pytest

from tests.fleet.parts import Parts
from tests.support import lines, servers
from tests.support.callers import RefusedError, WebRtc
from tests.support.servers import eventually_async
from trunkline.contracts import registry
from trunkline.gateway.fleet import token_claims
from trunkline.gateway.fleet.presence import ALIVE_S, Presence
from trunkline.gateway.fleet.token_claims import TokenClaims

API = {"TRUNKLINE_HTTP_TOKEN_ENV": "API_TOKEN", "API_TOKEN": "the-api-token"}


@pytest.fixture
async def redis(tmp_path):
    with servers.redis_server(tmp_path) as url:
        async with await registry.connect(url) as client:
            yield client


async def gateways(redis, count):
    presences = [Presence(redis, f"gateway-{n}", "http://127.0.0.1") for n in range(count)]
    for presence in presences:
        await presence.renew()
    return [TokenClaims(redis, presence) for presence in presences]


def take(claims, token_id="token"):
    return claims.take(token_id, asyncio.Event())


async def test_of_calls_that_race_exactly_one_wins(redis):
    fleet = await gateways(redis, 3)
    for token_id in map(str, range(20)):
        assert sum(await asyncio.gather(*(take(each, token_id) for each in fleet * 2))) == 1


async def test_a_claim_ends_with_its_call_and_a_refusal_leaves_none(redis):
    one, two, three = await gateways(redis, 3)
    first, second = asyncio.Event(), asyncio.Event()
    assert await one.take("token", first) and not await take(two)
    first.set()
    assert await one.take("token", second)  # before the first is released
    await one.write(renew=False)
    assert not await take(two)
    second.set()
    await one.write(renew=False)
    assert await take(three)


async def test_a_live_gateways_claim_lasts_and_a_dead_ones_lapses(redis, monkeypatch):
    live, dead, other = await gateways(redis, 3)
    assert await take(live, "a") and await take(dead, "b")
    now_s = Presence.now_s
    monkeypatch.setattr(Presence, "now_s", lambda self: now_s(self) + ALIVE_S + 1)
    await live.write(renew=True)
    assert [await take(other, each) for each in "ab"] == [False, True]


async def test_while_redis_hangs_a_gateway_counts_its_own_calls_and_claims_them_later(
    redis, monkeypatch
):
    one, two = await gateways(redis, 2)
    server = psutil.Process((await redis.info())["process_id"])
    with monkeypatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setattr(token_claims, "_WAIT_S", 0.05)
        server.send_signal(signal.SIGSTOP)
        stack.callback(server.send_signal, signal.SIGCONT)
        assert [await take(one), await take(one)] == [True, False]
    await redis.flushall()
    await one.write(renew=True)
    assert not await take(two)


async def test_a_token_in_a_call_on_one_gateway_is_refused_on_another_which_can_cancel_it(tmp_path):
    def claimed():
        return parts.redis.keys(registry.token_key("*"))

    def start(name):
        server, headers = parts.gateway(name), {"Authorization": f"Bearer {API['API_TOKEN']}"}
        client = httpx.Client(base_url=server.http, headers=headers, timeout=60, trust_env=False)
        parts.enter_context(client).get("/v1/webrtc/config")  # which starts its WebRTC process
        return lines.Gateway(server, client)

    with Parts(tmp_path, **API) as parts:
        parts.worker()
        one, two = start("one"), start("two")
        await eventually_async(lambda: all(g.client.get("/readyz").is_success for g in (one, two)))
        token = one.client.post("/v1/webrtc/tokens", json={"ttl_s": 600}).json()["token"]
        async with WebRtc(one, token=token):
            with pytest.raises(RefusedError, match="409"):
                await WebRtc(two, token=token).__aenter__()
            parts.redis.delete(*claimed())
            await eventually_async(claimed)
        await eventually_async(lambda: not claimed())
        offer, key = await (caller := WebRtc(two, None)).offer(), {"key": "k" * 16}
        await caller.hang_up()
        answer = await two.ask("POST", "/v1/webrtc/offer", token, json=offer | key)
        await one.ask("POST", "/v1/webrtc/hangup", token, json=key)
        assert two.client.get(answer.headers["Location"]).json()["end_reason"] == "cancelled"
        async with WebRtc(two, token=token):
            pass
