"""An agent that asks for an account in the clear, and then for a PIN by secure entry."""

from trunkline import Agent, Call

agent = Agent()


@agent.on_start
async def start(call: Call) -> None:
    await call.collect_digits("Your account?", pattern=r"\d*12", attempts=20)
    await call.collect_digits("Your PIN?", count=4, attempts=20, secure=True)
    await call.say("That is right.")
