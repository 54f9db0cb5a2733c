import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pydantic
import pytest

from tests.agent.brains.llm.shop import Chat, outline
from tests.support.chat import in_process, words
from trunkline.agent.brains import system_prompt
from trunkline.agent.directory import AgentDirectory
from trunkline.settings.agents import AgentSettings
from trunkline.settings.sections import Settings

THURSDAY = "[The local time is now Thursday 2027-03-04, 23:59 (America/Chicago).]"
FRIDAY = "[The local time is now Friday 2027-03-05, 00:00 (America/Chicago).]"


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(at=datetime(2027, 3, 5, 5, 59, tzinfo=UTC))
    clock.now = lambda zone: clock.at.astimezone(zone)
    monkeypatch.setattr(system_prompt, "datetime", clock)
    return clock


def time_of_agent(**keys):
    agent = {"instructions": "Help.", "llm": {"url": "http://127.0.0.1/v1", "model": "m"}, **keys}
    return AgentDirectory(Settings(agents={"a": agent})).find("a").brain.local_time


def chicago(**settings):
    servers, requests = in_process(lambda request: words("Yes."), **settings)
    chat = Chat(servers)
    chat.brain.local_time = time_of_agent(timezone="America/Chicago")
    return chat, requests


async def test_the_time_is_told_when_it_changes_and_each_request_extends_the_last(clock):
    chat, requests = chicago()
    for said in ("A", "B", "C"):
        await chat.say(said)
        clock.at += timedelta(seconds=40)
    first, second, third = (request["messages"] for request in requests)
    asked = [text for role, text in outline(requests[-1]) if role == "user"]
    assert asked == [f"{THURSDAY} A", "B", f"{FRIDAY} C"]
    assert third[: len(second)] == second and second[: len(first)] == first
    assert "2027" not in first[0]["content"]


def test_an_agent_without_a_zone_tells_the_machines_time_and_names_its_zone(clock):
    assert time_of_agent()() == f"{clock.at.astimezone():%A %Y-%m-%d, %H:%M (%Z)}"


async def test_a_call_that_is_shortened_keeps_its_time(clock):
    chat, requests = chicago(context_tokens=512)
    for _ in range(8):
        await chat.say("and so on " * 10)
    _, opening = outline(requests[-1])[0]
    assert "left out" in opening and THURSDAY in opening


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("America/Chicgo", "Try 'America/Chicago'"),
        ("new york", "Try 'America/New_York'"),
        ("Europe", "IANA name"),
        ("", "IANA name"),
        (True, "IANA name"),
        (-5, "IANA name.*offset"),
        ("GMT+1", "IANA name.*offset"),
    ],
)
def test_a_wrong_zone_gets_a_hint(name, hint):
    with pytest.raises(pydantic.ValidationError, match=f"is not a time zone.*{hint}"):
        AgentSettings(timezone=name)


def test_zones_are_known_on_a_machine_that_has_none():
    code = "import zoneinfo; zoneinfo.ZoneInfo('America/Chicago')"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONTZPATH": ""}, check=True)
