"""The line's tools: functions that an intent or an LLM may call."""

from trunkline import Agent

ORDERS = {"1234": "arrives on Friday", "4521": "ships tomorrow"}

agent = Agent()


@agent.tool(filler="Let me check.")
def order_status(order_id: str) -> str:
    """Look up an order by its four-digit number."""
    if order_id not in ORDERS:
        return "I cannot find that order. Please say its number again."
    return f"Your order {ORDERS[order_id]}."
