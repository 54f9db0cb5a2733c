"""One `trunkline serve` is reloaded again and again, under real calls."""

import asyncio
import contextlib
import json
import signal
import socket
import sys
import time

import psutil
import pytest

from tests.fleet.parts import SECRET, Receiver, linked
from tests.reloading.parts import agents, following, logged, reload, write
from tests.support import servers
from tests.support.chat import chat_server, words
from tests.support.kamailio import PASSWORD, Kamailio
from tests.support.servers import eventually, eventually_async
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial

pytestmark = pytest.mark.realtime

PLAIN = '[agents.desk]\nsilence_s = 0\ngreeting = "Hello."\nfallback = "Yes."\n'
PYTHON = '[agents.desk]\nsilence_s = 0\npython = "desk.py:agent"\n'
DESK = """
from trunkline import Agent
from shop import words

agent = Agent(greeting=words.HELLO)

@agent.tool
def version():
    "Tells which it is."
    return words.HELLO
"""
INTENT = 'intents.v = { examples = ["1#"], tool = "version" }\n'
MCP = """
from mcp.server import MCPServer
server = MCPServer("shop")

@server.tool()
def stock() -> str:
    return "%s"

server.run()
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reloaded")
    write(config := folder / "app.toml", PLAIN)
    env = {"HOOK": SECRET, "TRUNKLINE_WORKER_MAX_CALLS": "8", **PASSWORD}
    env["PYTHONDONTWRITEBYTECODE"] = ""
    with servers.gateway(folder, "--config", config, env=env) as gateway:
        gateway.config, gateway.folder = config, folder
        yield gateway


@pytest.fixture
def gateway(served):
    change(served, PLAIN)
    return served


def change(gateway, text, status=200):
    write(gateway.config, text)
    return reload(gateway, status)


async def changing(gateway, text):
    return await asyncio.to_thread(change, gateway, text)


def write_python(gateway, hello):
    (gateway.folder / "shop").mkdir(exist_ok=True)  # a package with no __init__.py
    (gateway.folder / "shop/words.py").write_text(f"HELLO = {hello!r}")
    (gateway.folder / "desk.py").write_text(DESK)


async def newest(gateway, count):
    """The id of the newest call, once `count` are live."""

    def live():
        ids = [call["id"] for call in gateway.calls() if call["state"] != "ended"]
        return len(ids) == count and ids[0]

    return await eventually_async(live)


async def says(gateway, call_id, text, times=1):
    def said():
        turns = gateway.get(f"/v1/calls/{call_id}").json()["turns"]
        return sum(turn["text"] == text for turn in turns) >= times

    await eventually_async(said)


def family(gateway, word):
    found = set()
    for each in psutil.Process(gateway.process.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):  # an old MCP server may just be ending
            if word in " ".join(each.cmdline()):
                found.add(each)
    return found


async def test_a_new_call_gets_the_new_python_and_one_under_way_keeps_the_old(gateway):
    write_python(gateway, "One.")
    await changing(gateway, PYTHON + INTENT)
    async with dial(gateway.uri) as first:
        await says(gateway, old := await newest(gateway, 1), "One.")
        write_python(gateway, "Two.")
        await changing(gateway, PYTHON + INTENT)
        async with dial(gateway.uri):
            await says(gateway, await newest(gateway, 2), "Two.")
        await first.press("1#")
        await says(gateway, old, "One.", times=2)


async def test_an_old_mcp_server_serves_its_calls_and_ends_with_the_last(gateway):
    config = PLAIN + INTENT.replace("version", "stock")
    config += f"mcp.shop.command = {json.dumps([sys.executable, 'stock.py'])}\n"
    (gateway.folder / "stock.py").write_text(MCP % "Few.")
    await changing(gateway, config)
    (old,) = family(gateway, "stock.py")
    async with dial(gateway.uri) as phone:
        await says(gateway, call := await newest(gateway, 1), "Hello.")
        (gateway.folder / "stock.py").write_text(MCP % "Many.")
        await changing(gateway, config)
        (new,) = family(gateway, "stock.py") - {old}
        await phone.press("1#")
        await says(gateway, call, "Few.")
    await eventually_async(lambda: not old.is_running())
    assert new.is_running()


@pytest.mark.parametrize(
    ("config", "python", "words"),
    [
        ("[agents.other\n", "", "line 5: not valid TOML"),
        ("", "", "has no agent"),
        (PYTHON, "\n1 / 0", "words.py, line 2: ZeroDivisionError"),
        (PYTHON, "raise SystemExit(0)", "words.py, line 1: SystemExit"),
        (PYTHON, "import os; os._exit(0)", "desk.py ends or freezes its process"),
        (f"{PYTHON}[reload]\nimport_s = 2\n", "while True: pass", "has not finished in 2 s"),
        (f'{PLAIN}[http]\ntoken_env = "UNSET"\n', "", "http.token_env: the variable UNSET"),
        (f'{PLAIN}[webhooks.a]\nurl = "http://127.0.0.1/"\nsecret_env = "UNSET"\n', "", "UNSET"),
        (f'{PLAIN}mcp.gone.command = ["/no/such/program"]\n', "", "agents.desk.mcp.gone"),
        (f'{PLAIN}knowledge = "gone"\n', "", "agents.desk.knowledge"),
        (f"{PLAIN}duplex = true\n", "", "no worker has a duplex model"),
    ],
)
def test_a_mistake_is_reported_and_changes_nothing(gateway, config, python, words):
    write_python(gateway, "")
    (gateway.folder / "shop/words.py").write_text(python)
    more = '[agents.more]\ngreeting = "Hi."\n[trunks.more]\nallow = ["127.0.0.9"]\n'
    detail = change(gateway, config and config + more, 422)["detail"]
    assert words in detail and f"Nothing was reloaded. {detail}" in gateway.log.read_text()
    assert (agents(gateway), gateway.trunks()) == (["desk"], {})
    assert not family(gateway, "reloading.trial")


def test_keys_that_need_a_restart_are_named_and_flags_still_win(gateway):
    config = '[sip]\nlisten = "127.0.0.1:1"\nmax_call_s = 1\n[data]\ndir = "x"\n[audiosocket]\n'
    for added in (["more"], []):
        report = change(gateway, f'{config}{PLAIN}[agents.more]\ngreeting = "Hi."\n')
        assert report["needs_restart"] == ["sip.max_call_s", "audiosocket"]
        assert report["agents"] == {"added": added, "changed": [], "removed": []}
    assert "need a restart: sip.max_call_s, audiosocket." in gateway.log.read_text()
    assert change(gateway, PLAIN)["needs_restart"] == []


def test_a_users_programs_die_of_sighup_and_the_trial_leaves_none_behind(gateway):
    def sleepers():
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if each.info["cmdline"] == command]

    command = ["sleep", f"600.{gateway.process.pid}"]
    write_python(gateway, "")
    starting = f"import subprocess\nsubprocess.Popen({command})\nHELLO = 'Hi.'"
    (gateway.folder / "shop/words.py").write_text(starting)
    try:
        change(gateway, PYTHON)
        (ours,) = eventually(lambda: family(gateway, command[1]))
        eventually(lambda: sleepers() == [ours])
        ours.send_signal(signal.SIGHUP)
        eventually(lambda: not sleepers())
    finally:
        for each in sleepers():
            each.kill()


async def test_sighup_reloads_and_kills_no_child_of_ours(gateway):
    children = family(gateway, "-Pm trunkline")
    write(gateway.config, PLAIN.replace("Hello.", "Again.") + "[agents.hup]\n")
    for process in (*children, gateway.process):
        process.send_signal(signal.SIGHUP)
    await eventually_async(lambda: agents(gateway) == ["desk", "hup"])
    async with dial(gateway.uri):
        await says(gateway, await newest(gateway, 1), "Again.")
    assert len(children) >= 2 and family(gateway, "-Pm trunkline") == children


def test_the_worker_restarts_with_the_config_that_it_had(gateway):
    change(gateway, "not toml", 422)
    (before,) = linked(gateway, 1)
    family(gateway, "trunkline worker").pop().kill()
    eventually(lambda: linked(gateway, 1)[0]["id"] != before["id"], 120)


async def test_a_call_keeps_its_webhooks_and_analysis_and_a_new_one_gets_the_new(gateway):
    def table(receiver, name):
        return receiver.table.replace("crm", name)

    def calls_at(receiver, kind):
        return [event["data"]["call"]["id"] for event in receiver.of(kind)]

    with Receiver() as old, Receiver() as gone, Receiver() as new, Receiver() as added:
        async with chat_server(lambda _: words('{"summary": "Fine."}')) as (url, _):
            analysed = f'{PLAIN}analysis = {{}}\n[llm]\nurl = "{url}"\nmodel = "m"\n'
            await changing(gateway, analysed + table(old, "crm") + table(gone, "gone"))
            with following(gateway.http) as streamed:
                async with dial(gateway.uri):
                    await says(gateway, first := await newest(gateway, 1), "Hello.")
                    report = await changing(gateway, PLAIN + table(new, "crm") + table(added, "b"))
                    async with dial(gateway.uri):
                        await says(gateway, second := await newest(gateway, 2), "Hello.")
                await eventually_async(lambda: old.of("call.analysed") and gone.of("call.analysed"))
                await eventually_async(lambda: new.of("call.ended") and added.of("call.ended"))
                posted = old.events | new.events
                await eventually_async(lambda: {each["id"]: each for each in streamed} == posted)
    assert report["webhooks"] == {"added": ["b"], "changed": ["crm"], "removed": ["gone"]}
    for kind in ("call.started", "call.ended"):
        assert [calls_at(r, kind) for r in (old, gone, new, added)] == [[first]] * 2 + [
            [second]
        ] * 2
    assert gateway.get(f"/v1/calls/{second}").json().get("analysis_state") is None


async def test_waiting_events_go_to_a_mended_url_and_outlast_their_webhooks_removal(gateway):
    with Receiver() as wrong, Receiver() as right, Receiver() as slow:
        wrong.status = slow.status = 503
        await changing(gateway, PLAIN + wrong.table + slow.table.replace("crm", "slow"))
        async with dial(gateway.uri):
            await says(gateway, await newest(gateway, 1), "Hello.")
            await eventually_async(lambda: wrong.attempts and slow.attempts)
            await changing(gateway, PLAIN + right.table)
        slow.status = 200
        await eventually_async(lambda: right.of("call.ended") and slow.of("call.ended"), 90)
    assert right.events == slow.events and right.of("call.started")


def test_events_that_the_start_had_no_webhook_for_go_once_it_is_back(gateway):
    call_id = "20260101-120000000-0123abcd"
    event = {"id": f"{call_id}-ended", "type": "call.ended"}
    (left := gateway.folder / "left").mkdir()
    (left / f"{call_id}.back.events").write_text(
        json.dumps([[event["id"], json.dumps(event), time.time()]])
    )
    left.rename(gateway.data / "live" / "gone-abcdef")
    logged(gateway, "the config does not have its webhook")
    with Receiver() as back:
        change(gateway, PLAIN + back.table.replace("crm", "back"))
        eventually(lambda: event in back.of("call.ended"), 90)


async def test_a_changed_trunk_still_counts_its_calls(gateway):
    trunk = '[trunks.pbx]\nallow = ["127.0.0.1"]\n'
    await changing(gateway, PLAIN + trunk)
    async with dial(gateway.uri):
        await changing(gateway, f"{PLAIN}{trunk}max_calls = 1\n")
        assert gateway.trunks()["pbx"]["calls"] == 1
        with pytest.raises(CallFailedError, match="503"):
            async with dial(gateway.uri):
                pass
    await eventually_async(lambda: gateway.trunks()["pbx"]["calls"] == 0)
    async with dial(gateway.uri) as phone:
        assert await phone.next_reply(quiet_s=0.3)


def test_the_api_dials_through_a_new_trunk(gateway):
    with socket.socket(type=socket.SOCK_DGRAM) as pbx:
        pbx.bind(("127.0.0.1", 0))
        pbx.settimeout(60)
        keys = f'host = "127.0.0.1:{pbx.getsockname()[1]}"\nping_s = 0\ndial = ["1??"]\n'
        change(gateway, f"{PLAIN}[trunks.new]\n{keys}")
        call = gateway.dial("100")
        assert pbx.recv(65536).startswith(b"INVITE sip:100@")
        gateway.hang_up(call)


def test_a_trunk_registers_again_only_if_its_account_changes(gateway, tmp_path):
    def with_trunk(**more):
        keys = "".join(f"{k} = {json.dumps(v)}\n" for k, v in carrier.trunk(**more).items())
        change(gateway, f"{PLAIN}[trunks.carrier]\n{keys}")

    with Kamailio(tmp_path).running() as carrier:
        with_trunk()
        logged(gateway, "Trunk carrier is registered")
        (binding,) = carrier.contacts()
        for more in ({}, {"max_calls": 5}):
            with_trunk(**more)
            assert gateway.trunks()["carrier"]["registered"]
        (kept,) = carrier.contacts()
        assert (kept["Call-ID"], kept["CSeq"]) == (binding["Call-ID"], binding["CSeq"])
        with_trunk(transport="tcp")
        eventually(lambda: ["=tcp" in each["Address"] for each in carrier.contacts()] == [True])
        eventually(lambda: gateway.trunks()["carrier"]["registered"])
        change(gateway, PLAIN)
        eventually(lambda: not carrier.contacts())
