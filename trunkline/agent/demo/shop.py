"""The demo shop's one tool."""

from trunkline.agent.api import Agent, Call

ORDERS = {
    "1234": "has shipped, and will arrive on Friday",
    "4521": "is being packed, and will leave us tomorrow",
    "7788": "was delivered on Monday",
}

agent = Agent()


@agent.tool
def order_status(call: Call, number: str) -> str:
    """Look up an order by its number."""
    spoken = " ".join(number)
    if number in ORDERS:
        call.variables["subject"] = f"order {spoken}"
        return f"I found it. Order {spoken} {ORDERS[number]}."
    return f"Sorry. I cannot find order {spoken}. Please say the number again."
