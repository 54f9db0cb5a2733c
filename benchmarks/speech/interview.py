"""The agent that values.py rings. On the key 1 it asks one question again and again."""

import json

from trunkline import Agent, Call

agent = Agent()


@agent.tool
async def interview(call: Call) -> str:
    """The name that was dialled says what to ask, and how often: "zip-10"."""
    kind, _, times = call.callee.partition("-")
    values = [await _ask(call, kind) for _ in range(int(times))]
    await call.say("Thank you.")
    return json.dumps(values)


async def _ask(call: Call, kind: str) -> str:
    match kind:
        case "zip":
            return await call.collect_digits("Your zip code?")
        case "phone":
            return await call.collect_digits("Your phone number?")
        case "code":
            return await call.ask("Your code?", kind="code")
        case "spelling":
            return await call.ask("Please spell it.", kind="spelling")
        case "date":
            return await call.ask("Which date?", kind="date")
    return await call.collect_digits("Your number?")
