"""Analyses one agent's calls, reading a long one part by part."""

from collections.abc import Sequence

import httpx2

from trunkline.agent.brains.analysis import prompt
from trunkline.agent.brains.analysis.asking import JsonAsker
from trunkline.agent.brains.analysis.form import SUMMARY, Findings, Form
from trunkline.agent.brains.llm.completion import Json
from trunkline.agent.brains.llm.errors import CutOffError, LlmError, StatusError
from trunkline.agent.brains.llm.failover import LlmPool, LlmServers
from trunkline.agent.brains.llm.traffic import Traffic
from trunkline.agent.transcript import Turn
from trunkline.common.errors import TrunklineError
from trunkline.settings.llm import LlmSettings
from trunkline.settings.sections import Settings

_PART_CHARS, _LEAST_CHARS = 8000, 250  # the first fits a context of 4,096 tokens
_CHARS_A_TOKEN = 3
_ASKS, _SHRINKS = 3, 5


class Analyst:
    """Fills in a form from a transcript. The second of `askers` is a fallback."""

    def __init__(self, form: Form, askers: Sequence[JsonAsker]) -> None:
        self._form, self._askers = form, askers

    async def analyse(self, turns: Sequence[Turn], ending: str) -> Findings:
        """Raises `LlmError`, which is `retryable` if a later try might succeed."""
        lines, errors = prompt.transcript_lines(turns, ending), []
        for asker in self._askers:
            try:
                return await self._read_all(asker, lines)
            except LlmError as error:
                if isinstance(error, StatusError) and error.status in (401, 402, 403, 404):
                    error.retryable = True  # the key or the model can be mended meanwhile
                errors.append(error)
        raise max(errors, key=lambda error: error.retryable)

    async def _read_all(self, asker: JsonAsker, lines: list[str]) -> Findings:
        tokens, so_far, shrinks = asker.server.settings.context_tokens, None, 0
        room = tokens * _CHARS_A_TOKEN // 2 if tokens else _PART_CHARS
        while True:
            part = prompt.next_part(lines, room)
            try:
                findings = await self._read_part(asker, part, so_far)
            except (StatusError, CutOffError) as error:
                room, shrinks = sum(map(len, part)) // 2, shrinks + 1
                full = error.too_long if isinstance(error, StatusError) else error.at_limit
                if not full or room < _LEAST_CHARS or shrinks > _SHRINKS:
                    raise
                continue
            if not (lines := lines[len(part) :]):
                return findings
            known = {name: v for name, v in findings.values.items() if name not in findings.faults}
            so_far = (so_far or {}) | known

    async def _read_part(self, asker: JsonAsker, part: list[str], so_far: Json | None) -> Findings:
        tries: list[Findings] = []
        while len(tries) < _ASKS and (not tries or tries[-1].faults):
            complaint = tries[-1].complaint if tries else ""
            text = await asker.ask(prompt.messages(self._form, part, so_far, complaint))
            tries.append(self._form.read(text))
        best = min(tries, key=lambda each: (SUMMARY in each.faults, len(each.faults)))
        if SUMMARY in best.faults:
            raise LlmError(f"the LLM wrote no JSON with a summary in {_ASKS} answers", False)
        return best


class Analysts:
    """One for each agent with an `analysis`. `live` has the servers that calls use.

    They have connections of their own, and what they learn of a server's faults changes no call.
    """

    def __init__(self, settings: Settings, live: LlmPool | None) -> None:
        self.by_agent: dict[str, Analyst] = {}
        self._client, options = httpx2.AsyncClient(timeout=None), settings.analysis
        for name, agent in settings.agents.items():
            if agent.analysis is None:
                continue
            if (own := agent.analysis.get(SUMMARY)) and (own.choices or own.type != "string"):
                raise TrunklineError(f"agents.{name}.analysis.summary takes only a description.")
            language = agent.starting_language(settings.recognizer.language)
            form, askers = Form(agent.analysis, language), []
            for server in LlmServers(self._client, *_llm_of(name, settings)).all:
                traffic = live.traffic[server.host] if live and options.give_way else Traffic()
                askers.append(JsonAsker(server, form.schema, traffic, options.timeout_s))
            self.by_agent[name] = Analyst(form, askers)

    async def aclose(self) -> None:
        await self._client.aclose()


def _llm_of(agent: str, settings: Settings) -> tuple[LlmSettings, str]:
    """An LLM and its table's name. A limit meant for spoken replies would cut the JSON short."""
    own, for_analysis = settings.agents[agent].llm, settings.analysis.llm
    llm = own.over(settings.llm) if own else settings.llm
    if for_analysis:  # an agent's model and key are of no use on another server
        llm = for_analysis.over(settings.llm if llm and for_analysis.leaves(llm) else llm)
    if not (llm and llm.url and llm.model):
        raise TrunklineError(
            f"agents.{agent}.analysis needs an LLM. Give a url and a model in [llm], or in "
            "[analysis.llm]."
        )
    limit = {"max_tokens": for_analysis.max_tokens if for_analysis else None}
    fallback = llm.fallback and llm.fallback.model_copy(update=limit)
    key = "analysis.llm" if for_analysis else f"agents.{agent}.llm" if own else "llm"
    return llm.model_copy(update={**limit, "fallback": fallback}), key
