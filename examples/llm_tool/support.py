"""An LLM agent with one tool. Name your LLM in acme.toml, and run:

.venv/bin/trunkline serve --config examples/llm_tool/acme.toml
"""

from trunkline import Agent

ORDERS = {"1234": "arrives on Friday", "4521": "ships tomorrow"}

agent = Agent("You answer order questions for Acme.", greeting="Acme, how can I help?")


@agent.tool(filler="Let me check.")
async def order_status(order_id: str) -> str:
    """Look up an order by its four-digit number."""
    if order_id not in ORDERS:
        return f"There is no order {order_id}."
    return f"Order {order_id} {ORDERS[order_id]}."
