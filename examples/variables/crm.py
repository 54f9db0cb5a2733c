"""The web service that members.toml asks: python examples/variables/crm.py [PORT]"""

import sys
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI

MEMBERS = {  # by number, or by the name that the console's phone or a simulated caller has
    "+15555550100": {"name": "Ada", "plan": "gold"},
    "browser": {"name": "Grace", "plan": "silver"},
    "caller": {"name": "Alan", "plan": "family"},
}

app = FastAPI()


@app.post("/caller")
def member(caller: Annotated[str, Body(embed=True)]) -> dict[str, str]:
    return MEMBERS.get(caller, {})


uvicorn.run(app, port=int(sys.argv[1]) if sys.argv[1:] else 8091)
