"""Has the agent `reminder` call someone. Start the gateway of reminder.toml, and run:

.venv/bin/python examples/outbound/remind.py sip:customer@127.0.0.1:5060
"""

import argparse
import asyncio
import sys

import trunkline


async def remind(to: str, gateway: str) -> None:
    """Prints the outcome as soon as there is one. An answered call goes on in the gateway."""
    try:
        record = await trunkline.dial(to, agent="reminder", ring_s=30, gateway=gateway)
    except trunkline.DialError as error:
        sys.exit(f"The call was not placed: {error}")
    print(f"{record['outcome']}: {gateway}/v1/calls/{record['id']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("to", help="a phone number or a SIP address")
    parser.add_argument("--gateway", default="http://127.0.0.1:8080")
    arguments = parser.parse_args()
    asyncio.run(remind(arguments.to, arguments.gateway))
