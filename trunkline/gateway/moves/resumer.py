"""Resumes each call that has been claimed, or else hangs up on it or gives it back."""

import asyncio
import contextlib
import hmac
import logging
import time
from collections import Counter
from typing import NamedTuple

from redis.exceptions import RedisError

from trunkline.agent.persona import Persona
from trunkline.common import logs
from trunkline.common.tasks import background, in_time
from trunkline.gateway.calls.moving.checkpoint import checkpoint_in
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.calls.resumed_call import MovedCall, ResumedCall
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.ownership.owners import Owners
from trunkline.gateway.fleet.ownership.rules import Owner
from trunkline.gateway.legs.webrtc_leg import WebRtcLeg
from trunkline.gateway.moves.claimant import Arrival, Claimant
from trunkline.gateway.records import call_record
from trunkline.gateway.workers.call_speech import CallSpeech
from trunkline.gateway.workers.needs import Needs

log = logging.getLogger(__name__)

_ROOM_S = 16  # a worker keeps the leases of a gateway that has frozen for 15 s
_LOADING_S = 60  # after our start, while a worker may be loading its models
_BROWSER_S, _LOOK_S = 20, 0.2
_OLDEST_S = 120


class _Page(NamedTuple):
    """A browser that has come back, and waits for its call."""

    leg: WebRtcLeg
    call: asyncio.Future[PhoneCall | None]


class _CannotResumeError(Exception):
    """Its text says why, for the record."""


class Resumer:
    """Turns arrivals into calls on the switchboard. `moves` counts them by their cause."""

    def __init__(
        self, claimant: Claimant, owners: Owners, board: Switchboard, moves: Counter[str]
    ) -> None:
        self._moves = moves
        self._claimant, self._owners, self._board = claimant, owners, board
        self._services, self._store = board.services, board.services.store
        self._pages: dict[str, asyncio.Future[_Page]] = {}  # awaited, by call
        self._started_s = time.monotonic()

    async def run(self) -> None:
        async with background() as self._group:
            while True:
                self._group.create_task(self._receive(await self._claimant.arrivals.get()))

    async def rejoin(self, call_id: str, leg: WebRtcLeg) -> PhoneCall | None:
        """Gives a browser's call its new leg, if the call waits for that at any gateway."""

        def is_waiting(owner: Owner, beat: bytes | None) -> bool:
            return owner.stage == "waiting"

        if not self._board.open or call_id in self._board.calls:
            return None
        try:
            here = call_id in self._store.live
            copy = self._store.live_copy(call_id) if here else await self._owners.copy_of(call_id)
            checkpoint = checkpoint_in(copy) if copy else None
            if not (checkpoint and (browser := checkpoint.browser)):
                return None
            if not hmac.compare_digest(browser.rejoin_digest, leg.rejoin_digest):
                return None
            leg.parties = browser.parties
            page = _Page(leg, asyncio.get_running_loop().create_future())
            if (awaited := self._pages.pop(call_id, None)) and not awaited.done():
                awaited.set_result(page)
            elif arrival := await self._claimant.claim(call_id, is_waiting, self._owners):
                self._group.create_task(self._receive(arrival, page))
            else:
                return None
        except RedisError:
            return None
        return await asyncio.shield(page.call)

    async def _receive(self, arrival: Arrival, page: _Page | None = None) -> None:
        moved, browser = arrival.moved, arrival.moved.checkpoint.browser
        logs.call_id.set(moved.record.id)
        try:
            persona = self._persona_for(moved)
            if browser and not page:
                moved = moved._replace(planned=False)  # its last gateway lets go of it now
                page = await self._await_page(arrival)
            speech = await self._speech_for(moved, persona)
            if not self._is_ours(moved):
                return speech.close()
            with contextlib.ExitStack() as unless_started:
                unless_started.callback(speech.close)
                call = self._start(moved, persona, speech, page.leg if page else None)
                unless_started.pop_all()
            if page:
                page.call.set_result(call)
            await self._follow(arrival, moved, call)
        except _CannotResumeError as error:
            await self._give_up(arrival, moved, str(error))
        except Exception:  # one call's checkpoint must not take the gateway down
            log.exception("Call %s cannot be resumed", moved.record.id)
            await self._give_up(arrival, moved, "a fault in the gateway")
        finally:
            if page and not page.call.done():
                page.call.set_result(None)
        return None

    def _is_ours(self, moved: MovedCall) -> bool:
        return self._store.live.get(moved.record.id) is moved.record

    def _persona_for(self, moved: MovedCall) -> Persona:
        record, state = moved.record, moved.checkpoint.conversation
        if not (state or moved.checkpoint.bridged):
            raise _CannotResumeError("its conversation cannot be resumed")
        if (call_record.now() - record.last_known_at).total_seconds() > _OLDEST_S:
            raise _CannotResumeError(f"it had no gateway for over {_OLDEST_S} s")
        name = state.agent if state else record.agent
        persona = self._board.directory.personas.get(name)
        if not persona or (state and persona.settings.duplex):
            raise _CannotResumeError(f"this gateway has no agent {name} that can resume it")
        return persona

    async def _await_page(self, arrival: Arrival) -> _Page:
        """Marks the call as any gateway's to take, and claims it back when that is over."""
        call_id, source, owner = arrival.moved.record.id, arrival.source, arrival.owner
        page = self._pages[call_id] = asyncio.Future[_Page]()
        with contextlib.suppress(RedisError):
            await source.swap(call_id, owner, owner.at("waiting"))
        with contextlib.suppress(TimeoutError):
            await in_time(page, _BROWSER_S)
        if self._pages.get(call_id) is page:
            del self._pages[call_id]
        with contextlib.suppress(RedisError):
            kept = await source.swap(call_id, owner.at("waiting"), owner)
            now = None if kept else await source.get(call_id)
            if now and now.supersedes(owner) and self._is_ours(arrival.moved):
                self._store.release(call_id)
        if page.cancelled():
            raise _CannotResumeError(f"its browser did not come back within {_BROWSER_S} s")
        return page.result()

    async def _speech_for(self, moved: MovedCall, persona: Persona) -> CallSpeech:
        """Waits for a worker with room, unless the call can stay where it is."""
        until_s = max(time.monotonic() + _ROOM_S, self._started_s + _LOADING_S)
        while True:
            speech = CallSpeech(self._services.pool, Needs.of(persona.settings))
            if moved.checkpoint.bridged or not self._is_ours(moved) or await speech.open():
                return speech
            full = speech.shortage == "no_room"
            until_s = min(until_s, time.monotonic() + _ROOM_S) if full else until_s
            if moved.planned or time.monotonic() > until_s:
                raise _CannotResumeError("no worker had room" if full else "there was no worker")
            await asyncio.sleep(_LOOK_S)

    def _start(
        self, moved: MovedCall, persona: Persona, speech: CallSpeech, page: WebRtcLeg | None
    ) -> ResumedCall:
        checkpoint, sip = moved.checkpoint, self._board.sip
        if checkpoint.human and not checkpoint.bridged:  # they were being briefed
            sip.resumed(checkpoint.human, moved.epoch).hang_up()
        leg = sip.resumed(checkpoint.sip, moved.epoch, moved.planned) if checkpoint.sip else page
        assert leg
        self._board.run(call := ResumedCall(moved, leg, persona, speech, sip, self._services))
        return call

    async def _follow(self, arrival: Arrival, moved: MovedCall, call: ResumedCall) -> None:
        if await asyncio.shield(call.arrived):
            self._moves["handover" if moved.checkpoint.paused else "lost"] += 1
            log.info("Call %s has moved here", moved.record.id)
            if moved.planned:
                with contextlib.suppress(RedisError):
                    owner = arrival.owner
                    await arrival.source.swap(moved.record.id, owner, owner.at("held"))
        elif moved.planned:
            cause = call.leg.ending.detail if call.leg.ending else ""
            await self._give_up(arrival, moved, cause or "a far end did not follow")

    async def _give_up(self, arrival: Arrival, moved: MovedCall, cause: str) -> None:
        record, checkpoint = moved.record, moved.checkpoint
        if not self._is_ours(moved):
            return
        if moved.planned:
            log.info("Call %s stays at its gateway: %s", record.id, cause)
            with contextlib.suppress(RedisError):
                await arrival.source.swap(record.id, arrival.owner, arrival.owner.returned())
            self._store.release(record.id)
            return
        for saved in filter(None, (checkpoint.sip, checkpoint.human)):
            self._board.sip.resumed(saved, moved.epoch).hang_up()
        await self._store.give_up(record, cause)
