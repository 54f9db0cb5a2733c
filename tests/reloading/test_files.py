"""The parts of a reload that need no server."""

import asyncio
import gc
import importlib
import os
import sys
import time
import weakref
from pathlib import Path

import pytest

from tests.support.servers import eventually_async
from trunkline.agent.privacy import number_words
from trunkline.common.network import Address
from trunkline.common.tasks import background
from trunkline.contracts import wire
from trunkline.gateway.reloading import restart_keys, watcher
from trunkline.gateway.reloading.generation import Generation
from trunkline.gateway.reloading.generations import Generations
from trunkline.gateway.reloading.user_modules import UserModules
from trunkline.gateway.workers import full_collections
from trunkline.gateway.workers.needs import Needs
from trunkline.settings.agents import AgentSettings
from trunkline.settings.loading import ConfigSource
from trunkline.settings.sections import Settings


@pytest.fixture
def modules(tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    for folder in (tmp_path, tmp_path / "site-packages"):
        monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield UserModules()
    for name in ("shop_rules", "shop_library"):
        sys.modules.pop(name, None)


def test_an_edit_of_the_same_size_and_second_is_seen_and_a_library_stays(tmp_path, modules):
    (tmp_path / "site-packages/shop_library.py").touch()
    found = []
    for price in (1, 2):
        (file := tmp_path / "shop_rules.py").write_text(f"import shop_library\nPRICE = {price}")
        os.utime(file, (10**9, 10**9))
        with modules.anew():
            found.append(importlib.import_module("shop_rules"))
    assert [each.PRICE for each in found] == [1, 2]
    assert found[0].shop_library is found[1].shop_library
    assert modules.files() == [file]


def test_a_failed_load_puts_the_old_modules_back(tmp_path, modules):
    (tmp_path / "shop_rules.py").touch()
    with modules.anew():
        old = importlib.import_module("shop_rules")
    with pytest.raises(ZeroDivisionError), modules.anew():
        assert importlib.import_module("shop_rules") is not old
        raise ZeroDivisionError
    assert importlib.import_module("shop_rules") is old


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ({}, {"llm": {"url": "http://a/v1", "model": "m"}, "analysis": {"timeout_s": 5}}, []),
        ({}, {"analysis": {"concurrency": 7, "timeout_s": 5}}, ["analysis.concurrency"]),
        ({}, {"voice": {"engine": "replay"}}, ["voice.engine"]),
        ({}, {"http": {"tls_certificate": "a"}}, ["http.tls_certificate"]),
        ({"http": {"tls_certificate": "a"}}, {}, ["http.tls_certificate"]),
        ({"http": {"tls_certificate": "a"}}, {"http": {"tls_certificate": "b"}}, []),
    ],
)
def test_what_is_not_applied_is_named(before, after, named):
    wanted = Settings(**after)
    applied = restart_keys.reloadable(Settings(**before), wanted)
    assert restart_keys.differences(applied, wanted) == named


def test_a_reload_reads_the_same_file_and_variables_whatever_the_agent_did(tmp_path, monkeypatch):
    (tmp_path / "app.toml").write_text("[fleet]\ndrain_s = 7")
    monkeypatch.chdir(tmp_path)
    source = ConfigSource(Path("app.toml"), {})
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.setenv("TRUNKLINE_FLEET_DRAIN_S", "8")
    assert source.load().fleet.drain_s == 7


def welcome(*speakers, role="speak"):
    return wire.Welcome(2, "w", frozenset([role]), {}, 1, "en", frozenset(speakers), {"en", "de"})


@pytest.mark.parametrize(
    ("agent", "workers", "lack"),
    [
        ({"voice": "zoe"}, [welcome("mia")], "voice: no worker has the voice 'zoe', only mia"),
        ({"voice": "zoe"}, [welcome("mia"), welcome("zoe")], None),
        ({"voice": "zoe"}, [welcome(role="transcribe")], None),
        ({"voice": "zoe"}, [], None),
        ({"language": "fr-CA"}, [welcome()], "language: no worker's voice speaks 'fr'"),
        (
            {"languages": {"en": "mia", "de": "zoe"}},
            [welcome("mia"), welcome("zoe")],
            "languages: no worker has the voice 'mia' and 'zoe', only mia, zoe",
        ),
    ],
)
def test_what_no_worker_has_is_named(agent, workers, lack):
    assert Needs.of(AgentSettings(**agent)).unmet_by(workers) == lack


async def test_every_kind_of_save_is_noticed_once_and_other_files_are_not(tmp_path, monkeypatch):
    def save_by_rename(name, text="#"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / ".draft").write_text(text)
        (tmp_path / ".draft").rename(path)

    async def reload():
        reloads.append(None)

    monkeypatch.setattr(watcher, "_POLL_S", 0.01)
    save_by_rename("app.toml", '[agents.a]\npython = "a.py:agent"\n')
    source, reloads = ConfigSource(tmp_path / "app.toml", {}), []
    watching = watcher.Watcher(source, source.load(), UserModules(), time.time_ns())
    saves = [
        lambda: save_by_rename("a.py"),
        lambda: save_by_rename("shop/never_imported.py"),
        lambda: save_by_rename("app.toml", "not toml"),
        lambda: save_by_rename("app.toml", '[agents.a]\nknowledge = "faq"\n'),
        lambda: save_by_rename("faq/returns.md"),
        lambda: (tmp_path / "faq/returns.md").unlink(),
    ]
    async with background(watching.each(reload)):
        for count, save in enumerate(saves):
            for other in ("orders.sqlite", "trunkline-data/a.py", "faq/.a.swp", "faq/a.md~"):
                save_by_rename(other)
            await asyncio.sleep(0.1)
            assert len(reloads) == count
            save()
            await eventually_async(lambda count=count: len(reloads) > count)


async def test_a_file_that_is_deleted_during_a_reload_is_noticed(tmp_path, monkeypatch):
    async def reload():
        reloads.append(page.exists())
        page.unlink(missing_ok=True)

    monkeypatch.setattr(watcher, "_POLL_S", 0.01)
    (tmp_path / "app.toml").write_text('[agents.a]\nknowledge = "faq"\n')
    (tmp_path / "faq").mkdir()
    (page := tmp_path / "faq/returns.md").touch()
    source, reloads = ConfigSource(tmp_path / "app.toml", {}), []
    async with background(watcher.Watcher(source, source.load(), UserModules(), 0).each(reload)):
        await eventually_async(lambda: reloads == [True, False])


async def test_an_old_generations_cycles_are_collected_however_few_they_are(monkeypatch):
    first, second = (Generation(Settings(), Address("127.0.0.1", 1), False) for _ in range(2))
    first.cycle, generations, old = first, Generations(first), weakref.ref(first)
    del first
    gc.collect()  # which leaves it among the oldest objects, and no full collection due
    monkeypatch.setattr(full_collections, "_EVERY_S", 0.01)
    async with background(full_collections.collect_with_notice(list, generations.garbage)):
        generations.switch(second, list, list)
        await eventually_async(lambda: old() is None)


def test_number_words_are_compiled_before_any_call_needs_them():
    number_words._readers.cache_clear()
    Generation(Settings(), Address("127.0.0.1", 1), False)
    assert number_words._readers.cache_info().currsize == 1
