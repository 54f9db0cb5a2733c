"""An agent with a scripted LLM, which can be told to be wrong, for simulated callers to catch.

A call's `X-Fault` header, which reaches the LLM in its instructions, chooses what is wrong.
"""

import json
import re

from tests.support.chat import tool_call, words

_TIME_NOTE = re.compile(r"\[The local time is now .*?\]\s*")  # which comes as a minute begins
AGENT = """
import asyncio
from trunkline import Agent, Call
agent = Agent("You answer for a shop.", greeting="Hello {{name}}.", variables={"name": "there"})

@agent.on_start
def start(call: Call):
    return f"The caller is {call.caller}, and the fault is <{call.headers.get('x-fault')}>."

@agent.tool
async def order_status(call: Call, number: str) -> str:
    "Look an order up."
    if call.headers.get("x-fault") == "broken":
        raise OSError
    if call.headers.get("x-fault") == "slow":
        await asyncio.sleep(4)
    return "It ships on Friday."

@agent.tool
async def verify(call: Call) -> str:
    "Ask for the PIN."
    return "Got " + await call.collect_digits("What is your PIN?", count=4)
"""
CONFIG = """
[llm]
url = "{url}"
model = "scripted"
retries = 0
timeout_s = 60

[agents.desk]
python = "desk.py:agent"
may_hang_up = true
transfers.billing = "sip:billing@pbx.example"
phrases.fillers = {fillers}
analysis.resolved = {{ type = "boolean" }}
{more}
"""


def write_config(folder, url, more="", fillers=()):
    (folder / "desk.py").write_text(AGENT)
    text = CONFIG.format(url=url, more=more, fillers=json.dumps(fillers))
    (config := folder / "desk.toml").write_text(text)
    return config


def verdict(holds, reason="I read it."):
    return words(json.dumps({"reason": reason, "verdict": str(holds).lower()}))


def llm(request):
    """It is the agent's brain, the analyst and the judge, as each request asks."""
    messages = request["messages"]
    everything, last = json.dumps(messages), messages[-1]
    if "You check a claim" in everything:
        promised = "refund you" in last["content"]
        return verdict(not promised, "It promised one." if promised else "It promised none.")
    if "You analyse" in everything:
        resolved = "Friday" in last["content"]
        return words(json.dumps({"summary": "They asked about an order.", "resolved": resolved}))
    return _reply(last, everything.partition("the fault is <")[2].partition(">")[0], everything)


def _reply(last, fault, everything):
    said = last["content"].lower()
    said += " order" * ("1234#" in said)  # for a gateway that recognises no speech
    if last["role"] == "tool":
        if "call will end" in said:
            return words("Take care.")
        return words(last["content"] + " We will refund you." * (fault == "generous"))
    if "order" in said and fault == "unhelpful":
        return words("I cannot say.")
    if "order" in said and fault == "guessing":
        return words("It ships on Friday.")
    if "order" in said:
        number = "12345" if fault == "careless" else "1234"
        return tool_call("order_status", json.dumps({"number": number}))
    if "goodbye" in said:
        return words("Goodbye.") + ([] if fault == "clingy" else tool_call("hang_up", "{}"))
    if "person" in said:
        return tool_call("transfer", '{"to": "billing"}')
    if "verify" in said:
        return tool_call("verify", "{}")
    if "who am i" in said:
        return words("A known customer." if "+15555550100" in everything else "A stranger.")
    return words("You said " + _TIME_NOTE.sub("", last["content"]))
