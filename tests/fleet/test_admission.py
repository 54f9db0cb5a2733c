"""What happens to a call that there is no room for."""

import socket

import pytest

from tests.fleet.parts import AGENT, Parts, linked
from tests.support.servers import eventually, eventually_async
from tests.support.sipp import callee
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial


def final_response(gateway, uri):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(10)
        sock.connect(gateway.sip)
        own = "{}:{}".format(*sock.getsockname())
        lines = [f"INVITE {uri} SIP/2.0", f"Via: SIP/2.0/UDP {own};branch=z9hG4bK1", f"To: <{uri}>"]
        lines += [f"From: <sip:a@{own}>;tag=1", f"Contact: <sip:a@{own}>", "Call-ID: 1"]
        lines += ["CSeq: 1 INVITE", "Max-Forwards: 70", "Content-Length: 0", "", ""]
        sock.send("\r\n".join(lines).encode())
        while (answer := sock.recv(4096).decode()).startswith("SIP/2.0 1"):
            pass
        return answer


async def refused(uri, status):
    with pytest.raises(CallFailedError, match=status):
        async with dial(uri):
            pass


async def test_a_trunks_limit_holds_across_gateways_also_without_redis_and_after_a_kill(tmp_path):
    def elsewhere(gateway):
        return gateway.trunks()["carrier"]["calls_elsewhere"]

    trunk = '[trunks.carrier]\nallow = ["127.0.0.1"]\nmax_calls = 2\n'
    with Parts(tmp_path, AGENT + trunk) as parts:
        parts.worker(calls=9)
        one, two = parts.gateway("one"), parts.gateway("two")
        assert linked(one, 1) and linked(two, 1)
        async with dial(one.uri) as moving, dial(two.uri):
            await refused(one.uri, "503")
            await refused(two.uri, "503")
            parts.redis.shutdown(nosave=True)
            await refused(two.uri, "503")
            parts.start_redis()
            await eventually_async(lambda: parts.redis.zcard("trunkline:v1:trunk:carrier") == 2)
            await eventually_async(lambda: len(parts.redis.keys("*:owner:*")) == 2)
            one.process.kill()
            await eventually_async(lambda: two.trunks()["carrier"]["calls"] == 2)
            await eventually_async(lambda: elsewhere(two) == 0)
            await refused(two.uri, "503")  # the call has kept its place
            moving.session.hang_up()
            await eventually_async(lambda: two.trunks()["carrier"]["calls"] == 1)
            async with dial(two.uri):
                assert two.get("/healthz").json()["ended"]["trunk_full"] == 3
        await eventually_async(lambda: not parts.redis.keys("*trunk:*"))


async def test_without_room_a_call_is_redirected_or_bridged_to_its_overflow(tmp_path):
    with callee(tmp_path, "uas") as person:
        config = f"""
            [agents.cold]
            overflow = "desk"
            transfers.desk = "sip:desk@pbx.example"
            [agents.warm]
            overflow = "desk"
            transfers.desk = {{ to = "{person.uri}", warm = true }}
        """
        with Parts(tmp_path, config) as parts:
            gateway = parts.gateway()
            place = "{}:{}".format(*gateway.sip)
            answer = final_response(gateway, f"sip:cold@{place}")
            assert answer.startswith("SIP/2.0 302") and "Contact: <sip:desk@pbx.example>" in answer
            async with dial(f"warm@{place}"):
                await eventually_async(
                    lambda: [t for c in gateway.calls() for t in c["transfers"] if t["outcome"]]
                )
            record = gateway.finished_call()
            assert (record["end_reason"], record["turns"]) == ("transferred", [])
            assert person.succeeded()
            eventually(lambda: gateway.get("/healthz").json()["ended"]["overflow"] == 1)
