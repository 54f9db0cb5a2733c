"""Builds a cascade's parts, and passes what each reports to those that it concerns."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any

from trunkline.agent.api import Call, CallDetails
from trunkline.agent.cascade.active_agent import ActiveAgent
from trunkline.agent.cascade.asker import Asker
from trunkline.agent.cascade.checkpoint import Checkpointer
from trunkline.agent.cascade.controls import CascadeControls
from trunkline.agent.cascade.floor import FloorTracker
from trunkline.agent.cascade.history import History
from trunkline.agent.cascade.latency import LatencyMeter
from trunkline.agent.cascade.listener import Listener
from trunkline.agent.cascade.reactions import Reactions
from trunkline.agent.cascade.replies.fillers import Fillers
from trunkline.agent.cascade.replies.responder import Responder
from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.cascade.step_in import CascadeStepIn
from trunkline.agent.conversation import Telephony
from trunkline.agent.interfaces import BrainContext, Line, Speech
from trunkline.agent.lifecycle import Lifecycle
from trunkline.agent.persona import Persona
from trunkline.agent.privacy.card_guard import CardGuard
from trunkline.agent.state import Resumption, Stored
from trunkline.agent.tools.functions import Tool
from trunkline.agent.tools.running import RunningTools
from trunkline.agent.transcript import ToolUse


class CascadeParts:
    """The parts of one conversation. `changed` must be told of each change to its record."""

    group: asyncio.TaskGroup
    """Owns the parts' tasks, while the conversation runs."""

    def __init__(
        self,
        line: Line,
        speech: Speech,
        telephony: Telephony,
        persona: Persona,
        details: CallDetails,
        changed: Callable[[], None],
        stored: Stored,
        resumption: Resumption | None,
    ) -> None:
        self._line, self._tell_gateway = line, changed
        self.offset_s = resumption.at_s if resumption else 0.0  # of the line's clock
        self._tasks: set[asyncio.Task[None]] = set()
        self._quiet_s = 0.0
        self.lifecycle = lifecycle = Lifecycle()
        self.failure: asyncio.Future[tuple[str, str]] = asyncio.get_running_loop().create_future()
        self.history = history = History(
            lambda at_s, digit: self.guard.add_dtmf(at_s, digit),
            lambda count: self.guard.forget_dtmf(count),
        )
        self.guard: CardGuard = CardGuard(
            history.redactor.cards,
            lambda: history.transcript,
            self._heard_until_s,
            self._silence_recording,
            self._publish,
        )
        self.changed, self.handed_over = self.guard.changed, asyncio.Event()
        self.tools = tools = RunningTools(self._spawn, self._tool_finished, self._update_floor)
        self.listener = listener = Listener(
            line,
            speech,
            self._spawn,
            lambda action: self.reactions.act(action),
            self._update_floor,
            lambda error: self.reactions.not_recognised(error),
        )
        meter = LatencyMeter(listener.now_s)
        self.speaker = speaker = Speaker(
            line,
            speech,
            history,
            meter,
            lifecycle.ready.set,
            self._update_floor,
            lambda *failure: self.reactions.not_spoken(*failure),
        )
        speaker.variables = self._variables = details.variables
        self._variables.redactor = history.redactor
        self.agent = agent = ActiveAgent(persona, speech.language, tools, self._agent_changed)
        self.asker = asker = Asker(
            line, listener, speaker, history.redactor, tools, lifecycle, self.changed
        )
        self.controls = CascadeControls(
            agent=agent,
            history=history,
            listener=listener,
            speaker=speaker,
            asker=asker,
            tools=tools,
            lifecycle=lifecycle,
            telephony=telephony,
            replying=lambda: self.responder.replying,
        )
        self.call = Call(details, self.controls)
        responder = Responder(
            agent=agent,
            context=BrainContext(
                details.id,
                self.call.headers,
                lambda: lifecycle.hanging_up,
                cards=history.redactor.cards,
                variables=details.variables,
                outbound=details.outbound,
                at_menu=lambda: details.at_menu,
            ),
            history=history,
            speaker=speaker,
            meter=meter,
            fillers=Fillers(
                speaker, lifecycle, lambda: tools.any_with_caller or listener.turn_open
            ),
            tools=tools,
            run_tool=self._run_tool,
            lifecycle=lifecycle,
            spawn=self._spawn,
            finished=self._work_finished,
        )
        self.responder: Responder = responder
        self.floor: FloorTracker = FloorTracker(
            listener, speaker, asker, responder, tools, lifecycle
        )
        parts = agent, history, self.guard, listener, speaker, asker, responder
        self.reactions: Reactions = Reactions(*parts, tools, self.floor, lifecycle, self.failure)
        self.steering = CascadeStepIn(
            agent=agent,
            history=history,
            listener=listener,
            speaker=speaker,
            asker=asker,
            responder=responder,
            tools=tools,
            lifecycle=lifecycle,
            interrupt=self.reactions.interrupt,
            floor=self.floor,
        )
        self.checkpoints = Checkpointer(*parts, self.steering, tools, lifecycle, stored)
        if resumption:
            self.checkpoints.restore(resumption)

    def stop(self) -> None:
        self.lifecycle.end()
        self.listener.deafen(True)
        self.floor.wake()
        for task in self._tasks:
            task.cancel()

    def _silence_recording(self, from_s: float, until_s: float, both_sides: bool) -> None:
        if until_s > self.offset_s:
            self._line.silence_recording(
                from_s - self.offset_s, until_s - self.offset_s, both_sides
            )

    def _heard_until_s(self) -> float | None:
        """The time up to which all that the caller said is in the history. None after the end."""
        if not self.listener.turn_open:
            self._quiet_s = self.listener.now_s()
        return None if self.lifecycle.caller_gone else self._quiet_s

    def _publish(self) -> None:
        if not self.lifecycle.left:
            self._tell_gateway()
            self.floor.wake()  # digits that might have started a card may have been cleared

    def _agent_changed(self, agent: ActiveAgent) -> None:
        self.handed_over.set()
        for persona in (*agent.so_far, agent.persona):
            self._variables.declare(persona.variables)
        self.history.agent_changed(agent.persona.name, agent.language)
        self.listener.configure(agent.settings, agent.candidates)
        self.speaker.configure(agent.settings)

    def _tool_finished(self) -> None:
        self.agent.complete_hand_over()
        self._work_finished()

    def _work_finished(self) -> None:
        self._update_floor()
        if not (self.lifecycle.over or self.responder.speculating):
            self.changed()

    def _update_floor(self) -> None:
        self.floor.update()

    async def _run_tool(self, tool: Tool, use: ToolUse) -> None:
        run = functools.partial(tool.run, use, self.call, self.history.redactor)
        await asyncio.shield(self.tools.start(self.checkpoints.run_tool(use, run)))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
