"""Whole calls, with a caller who interrupts and a model that uses tools, hands over and fails."""

import asyncio
import itertools
import json

from hypothesis import strategies as st

from tests.agent.brains.llm import shop
from tests.support.chat import BREAK, in_process, refusal, tool_call, words
from tests.support.rig import calling, instantly

_TOOLS = ["order_status", "slow", "verify", "hand_over"]


def plans(parallel=True, with_words=True, as_text=False):
    """Llama 3.1 makes one call at a time, old Mistrals say nothing beside one, Gemma writes it."""
    calls = st.lists(st.sampled_from(_TOOLS), min_size=1, max_size=3 if parallel else 1)
    delays_s = st.sampled_from([0, 0, 1.5])
    replies = st.one_of(
        st.tuples(delays_s, st.just(True), st.just([])),
        st.tuples(delays_s, st.booleans() if with_words else st.just(False), calls),
        st.tuples(delays_s, st.booleans() if with_words else st.just(False), calls),
        st.sampled_from(["fails", "breaks", "too long"]),
    )
    return st.fixed_dictionaries(
        {
            "greetings": st.tuples(*[st.sampled_from(["", "Hello, how can I help?"])] * 2),
            "gaps_s": st.lists(st.sampled_from([0.3, 0.9, 1.5, 2.5, 6]), min_size=1, max_size=6),
            "replies": st.lists(replies, min_size=1, max_size=8),
            "as_text": st.just(as_text),
        }
    )


def requests_of(plan):
    """Runs the call. Returns its requests, and the first model's calls by their message's mark."""
    script, numbers, made = itertools.cycle(plan["replies"]), itertools.count(), {}

    def model(request):
        reply, number = next(script), next(numbers)
        if request["model"] != "m" or number > 40:
            return words("The other model speaks.")
        if isinstance(reply, str):
            faults = {"fails": 401, "too long": refusal("The prompt is too long")}
            return faults.get(reply, [*words("Well. It is 1"), BREAK])
        delay_s, speaks, tools = reply
        steps = [delay_s, {"mark": number}, *words(f"Reply {number} is here. " * speaks)]
        made[number] = [f"id{number:04}{index:03}" for index in range(len(tools))]
        for index, tool in enumerate(tools):
            name, arguments = _call(tool, request)
            if plan["as_text"]:
                steps += words(json.dumps({"name": name, "arguments": arguments}))
            else:
                steps += tool_call(name, json.dumps(arguments), index, id=made[number][index])
        return steps

    servers, requests = in_process(model, fallback=shop.FALLBACK)

    @instantly
    async def call():
        first, second = plan["greetings"]
        a = shop.persona(servers, name="a", greeting=first, hand_overs=["b"])
        b = shop.persona(servers, name="b", greeting=second)
        a.colleagues.update(a=a, b=b)
        async with calling(a) as line:
            for number, gap_s in enumerate(plan["gaps_s"]):
                await line.say(f"Tell me about thing {'abcdef'[number]}.", then_s=gap_s)
            await asyncio.sleep(5)

    call()
    return requests, made


def _call(tool, request):
    if tool == "hand_over" and "hand_over" in str(request["tools"]):
        return tool, {"to": "b"}
    return ("verify", {}) if tool == "verify" else ("order_status", {"order_id": tool})
