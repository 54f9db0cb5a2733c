"""Takes a payment: an account number, a yes or a no, and a card number by secure entry.

Run this, call, and press 1. The account is 4521, and any 16 digits will do for a card.

    .venv/bin/trunkline serve --config examples/values/payments.toml
"""

from trunkline import Agent, Call

DOLLARS_OWED = {"4521": 40, "7788": 15}

agent = Agent()


async def charge(card: str, dollars: int) -> None:
    """Call your payment provider here. Trunkline stores the card number nowhere."""


@agent.tool
async def take_payment(call: Call) -> str:
    """Have the caller pay their bill by card."""
    account = await call.collect_digits(
        "Your account number?", count=4, accept=lambda number: number in DOLLARS_OWED, attempts=2
    )
    if not account:
        return "Sorry, I could not find your account."

    dollars = DOLLARS_OWED[account]
    if await call.ask(f"Pay ${dollars} now?", kind="yes_no") != "yes":
        return "Nothing has been charged."

    card = await call.collect_digits("Your card number?", pattern=r"\d{16}", secure=True)
    if not card:
        return "Sorry, I did not get a whole card number."
    await charge(card, dollars)
    return f"Paid, with the card ending in {card[-4:]}."
