import asyncio

import numpy as np

from tests.support import servers
from trunkline.sim.phones.sip_phone import dial

CALLS = 32


async def test_sip_calls_receive_the_engines_greeting_as_even_rtp(tmp_path):
    config = tmp_path / "gpu.toml"
    profile = (servers.ROOT / "config" / "gpu.toml").read_text()
    config.write_text(profile + '[agents.test]\ngreeting = "Hello, how can I help?"\n')

    async def call(gateway, number):
        await asyncio.sleep(number / 20)
        async with dial(gateway.uri) as phone:
            assert await phone.next_reply()
        return phone.heard

    env = {"TRUNKLINE_VOICE_PHRASE_CACHE_MB": "0"}
    with servers.gateway(tmp_path, "--config", config, "--random-weights", env=env) as gateway:
        assert "card" in gateway.get("/v1/workers").json()["workers"][0]["about"]
        calls = await asyncio.gather(*(call(gateway, number) for number in range(CALLS)))
        servers.eventually(lambda: {call["state"] for call in gateway.calls()} == {"ended"})
        records = gateway.calls()

    for heard in calls:
        assert set(np.diff([h.packet.timestamp for h in heard])) == {160}
        assert set(np.diff([h.packet.sequence for h in heard])) == {1}
        audible = np.flatnonzero([h.audible for h in heard])
        assert set(np.diff(audible)) == {1}
    assert [record["media"]["playout_stalls"] for record in records] == [0] * CALLS
    assert {record["turns"][0]["text"] for record in records} == {"Hello, how can I help?"}
    gaps_ms = 1000 * np.concatenate([np.diff([h.at_s for h in heard]) for heard in calls])
    low, usual, high, most = np.percentile(gaps_ms, [1, 50, 99, 100])
    assert 15 < low < usual < high < 25  # bursts would give gaps of 0 and of a whole pass
    print(f"ms between packets: p1 {low:.1f}, p50 {usual:.1f}, p99 {high:.1f}, most {most:.1f}")
