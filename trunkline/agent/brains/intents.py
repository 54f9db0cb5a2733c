"""A brain without an LLM: it answers with the nearest intent, or reads out an FAQ's entry."""

import asyncio
import contextlib
import functools
import json
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import TYPE_CHECKING

from trunkline.agent import builtin_tools
from trunkline.agent.brains.examples import ExampleMatcher
from trunkline.agent.interfaces import (
    HANG_UP,
    OUTCOME_UNKNOWN,
    BrainContext,
    BrainError,
    Fixed,
    Reprompt,
    Sources,
    UseTool,
)
from trunkline.agent.privacy.card_masker import MASK
from trunkline.agent.text import endpointing
from trunkline.agent.text.digits import find_number
from trunkline.agent.text.language_follower import is_one_word
from trunkline.agent.text.opening import closure, failure_phrase
from trunkline.agent.text.stalling import time_asked_s
from trunkline.agent.text.values import yes_or_no
from trunkline.agent.tools.functions import Tool
from trunkline.agent.transcript import Turn
from trunkline.agent.variables import Variables
from trunkline.agent.verbalization.markdown import plain
from trunkline.common.errors import TrunklineError
from trunkline.common.prose.language_tables import for_language
from trunkline.common.prose.languages import base_language
from trunkline.settings.agents import AgentSettings, IntentSettings, NumberQuestion

if TYPE_CHECKING:
    from trunkline.agent.brains.knowledge.passages import Passage
    from trunkline.agent.brains.knowledge.search import KnowledgeBase

_SURE, _HEAD_START = 0.8, 0.15  # an intent's, over an FAQ's entry
_SURE_TO_HANG_UP = 0.7  # on one word, which may be a noise: "Go." is 0.57 like "Goodbye."
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[]["{\d])')  # perhaps cut short
_FIELD = re.compile(r"(?<!\{)\{([\w.-]+)\}")


class IntentBrain:
    """Answers with the intent whose example is nearest in meaning, or that has those digits."""

    def __init__(
        self,
        settings: AgentSettings,
        tools: dict[str, Tool],
        knowledge: "Mapping[str, KnowledgeBase] | None" = None,  # by language
        usual_language: str = "en",
    ) -> None:
        self._tools, self._knowledge, self._intents = tools, knowledge or {}, settings.intents
        self._settings_in = functools.cache(settings.in_language)
        examples = [(text, name) for name, each in self._intents.items() for text in each.examples]
        self._menu = {_dtmf(text): name for text, name in examples if _dtmf(text)}
        worded = [(text, name) for text, name in examples if not _dtmf(text)]
        languages = settings.language_tags(usual_language)
        self._worded = ExampleMatcher(worded, languages) if worded else None

    async def reply(
        self, history: Sequence[Turn], context: BrainContext, use_tool: UseTool
    ) -> AsyncGenerator[str, None]:
        turns = [turn for turn in history if turn.role == "caller"]
        said, heard_in = [turn.text for turn in turns], turns[-1].language or context.language
        settings = self._settings_in(context.language)
        listens = bool(self._intents or self._knowledge)
        if listens and context.is_foreign(turns[-1]):
            yield Reprompt(settings.phrases.other_language)
            return
        if listens and endpointing.only_asks_for_time(said[-1], heard_in):
            yield Fixed(settings.phrases.take_your_time)
            return
        if self._worded or self._knowledge:
            name, number, entry = await asyncio.to_thread(self._understand, said, heard_in)
        else:
            name, number, entry = self._understand(said, heard_in)  # no model runs
        intent = None if name is None else settings.intents[name]
        unheard = self._unheard_result(history, intent, settings, context.variables)
        if unheard:
            yield unheard
        if entry:
            yield Sources([entry.name])
            yield Fixed(entry.text)
        elif intent is None and listens and time_asked_s(said[-1], language=heard_in):
            yield Fixed(settings.phrases.take_your_time)
        elif intent is None:
            yield (Reprompt if listens else Fixed)("" if unheard else settings.fallback)
        elif intent.ask_number and not number:
            yield Fixed(intent.ask_number.prompt)
        else:
            reply: str = Fixed(intent.reply)
            if intent.tool:
                arguments = dict.fromkeys(self._tools[intent.tool].parameters, number)
                use = await use_tool(intent.tool, json.dumps(arguments))
                if use.result == OUTCOME_UNKNOWN:
                    yield Fixed(settings.phrases.unsure)
                    return
                if not use.ok:
                    raise BrainError(f"{intent.tool}: {context.cards.text(use.result)}")
                if _JSON.match(use.result):
                    reply = _filled(intent, use.result, context.variables)
                else:
                    yield use.result
            if not closure(settings, intent.transfer):  # it would promise a person
                yield reply
            if intent.hand_over:
                use = await use_tool(builtin_tools.HAND_OVER, json.dumps({"to": intent.hand_over}))
                if use.result == OUTCOME_UNKNOWN:
                    yield Fixed(settings.phrases.unsure)
            if intent.transfer:
                lead = "The caller said: " if base_language(context.languages[0]) == "en" else ""
                order = {"to": intent.transfer, "summary": lead + said[-1]}
                if not (await use_tool(builtin_tools.TRANSFER, json.dumps(order))).ok:
                    yield Fixed(failure_phrase(settings, intent.transfer))
            if intent.hang_up:
                yield HANG_UP

    def _unheard_result(
        self,
        history: Sequence[Turn],
        intent: IntentSettings | None,
        settings: AgentSettings,
        variables: Variables,
    ) -> str:
        """The result of a tool whose reply was interrupted before a word of it was heard."""
        intents = settings.intents.values()
        others = {e.tool: e for e in intents if not (intent and e.tool == intent.tool)}
        heard = ""
        for turn in reversed([turn for turn in history if turn.role == "agent"]):
            if not turn.interrupted:
                break
            heard += f" {turn.text}"
            for use in turn.tools:
                if not (use.ok and (other := others.get(use.name))):
                    continue
                with contextlib.suppress(BrainError):
                    is_json = _JSON.match(use.result)
                    text = _filled(other, use.result, variables) if is_json else use.result
                    if " ".join(plain(text).split()[:2]) not in heard:
                        return text
        return ""

    def _understand(
        self, said: list[str], language: str
    ) -> "tuple[str | None, str, Passage | None]":
        """Finds an intent's name and its number, or else an entry of the FAQ."""
        nearest, similarity = self._match(said[-1], language)
        intent, number = self._with_number(said, nearest, language)
        if self._knowledge and similarity < _SURE and not (number and self._question_of(intent)):
            match = for_language(self._knowledge, language).answer(said)
            if match and match.score > similarity + _HEAD_START:
                return None, "", match.passage
        return intent, number, None

    def _with_number(
        self, said: list[str], intent: str | None, language: str
    ) -> tuple[str | None, str]:
        """A number alone goes to the last intent that wanted one."""
        number = _number(said[-1], language)
        if len(number) == 1 and number in self._menu:
            return intent, ""  # the key that chose the intent is not its number
        if number and not intent:
            matches = (self._match(text, language) for text in said[-2:-5:-1])
            earlier = next((each for each, _ in matches if each), None)
            intent = earlier if self._question_of(earlier) else None
        if number and (question := self._question_of(intent)):
            number = find_number(said[-1], question.count, language)
        return intent, number

    def _question_of(self, intent: str | None) -> NumberQuestion | None:
        return None if intent is None else self._intents[intent].ask_number

    def _match(self, text: str, language: str) -> tuple[str | None, float]:
        """The intent that fits, and its similarity."""
        digits = _dtmf(re.split(r"[.?!]\s+", text)[-1])  # they may follow an "um" in one turn
        if digits in self._menu or not self._worded:
            return self._menu.get(digits), float(digits in self._menu)
        name, similarity = self._worded.nearest(text)
        if name is None or similarity >= _SURE_TO_HANG_UP:
            return name, similarity
        intent = self._intents[name]
        if intent.hang_up and _is_stray(text, intent.examples, language):
            return None, 0
        return name, similarity


def _is_stray(text: str, examples: Sequence[str], language: str) -> bool:
    """Whether it is a word at most, and not a yes or a no as one of the examples is."""
    if (words := endpointing.without_hesitations(text, language)) and not is_one_word(words):
        return False
    answer = yes_or_no(text, language)
    return not answer or all(yes_or_no(each, language) != answer for each in examples)


def _filled(intent: IntentSettings, result: str, variables: Variables) -> str:
    """The reply with a JSON result's fields in it: not `Fixed`, so not cached or filled again."""

    def field(place: re.Match[str]) -> str:
        value = None
        with contextlib.suppress(ValueError, LookupError, TypeError):
            found = json.loads(result, parse_int=str, parse_float=str)
            for key in place[1].split("."):
                found = found[int(key) if isinstance(found, list) else key]
            value = found
        if not isinstance(value, str):
            raise BrainError(f"{intent.tool}: its result has no text or number at {place[0]}")
        return value

    if not intent.reply:
        raise BrainError(f"{intent.tool} gave JSON, so its intent needs a reply with a {{field}}")
    return variables.for_speech(intent.reply, lambda text: _FIELD.sub(field, text))


def _dtmf(text: str) -> str:
    """The text's DTMF digits, if it has nothing else. The model cannot tell them apart."""
    found = re.fullmatch(r"([0-9*#]+?)[#.]?", text.strip())
    return found[1] if found else ""


def _number(text: str, language: str) -> str:
    """The "one" of "I ordered one last week" is no order number, but a "one" said alone is.

    Nor is what shows of a card that was masked when the call moved.
    """
    number = "" if MASK.search(text) else find_number(text, None, language)
    return number if len(number) > 1 or is_one_word(text) else ""


def check_tool(setting: str, intent: IntentSettings, tools: dict[str, Tool]) -> None:
    """Raises `TrunklineError` unless the intent's tool exists and takes what the intent gives."""
    if intent.tool is None:
        return
    if intent.tool not in tools:
        known = ", ".join(tools) or "none"
        raise TrunklineError(
            f"{setting}: the agent has no tool {intent.tool!r}. Its tools: {known}."
        )
    if len(tools[intent.tool].parameters) != bool(intent.ask_number):
        raise TrunklineError(
            f"{setting}: besides the Call, {intent.tool} must take one parameter if the intent has "
            "ask_number, and otherwise none."
        )
