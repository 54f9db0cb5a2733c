import contextlib
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.support import namespace, speech
from tests.support.browser import Chromium
from tests.support.firefox import Firefox

CONFIG = f"""
record = true

[agents.desk]
greeting = "This is the desk."
silence_s = 0
max_reprompts = 1000  # or it hangs up on the chatter
transfers.human = "sip:human@127.0.0.3"

[agents.markup]
python = "{Path(__file__).with_name("markup_agent.py")}:agent"
intents.hours = {{ examples = ["{namespace.QUESTION}"], tool = "look_up" }}

[trunks.carrier]
host = "127.0.0.9"
max_calls = 7
ping_s = 1
transport = "tcp"
"""


@pytest.fixture(scope="package")
def network():
    with namespace.namespace() as network:
        network.add_lan()
        yield network


@pytest.fixture(scope="package")
def launch(network, tmp_path_factory):
    """By default the caller says a word every three seconds."""
    chatter = np.concatenate([speech.prompt("auth-thankyou"), speech.pause(2)])
    with sync_playwright() as playwright:
        yield lambda microphone=chatter, kind=Chromium: contextlib.closing(
            kind(playwright, tmp_path_factory.mktemp("browser"), network, microphone)
        )


@pytest.fixture(scope="package")
def chromium(launch):
    with launch() as chromium:
        yield chromium


@pytest.fixture(scope="module")
def firefox(launch):
    with launch(kind=Firefox) as firefox:
        yield firefox


@pytest.fixture
def browser(request):
    """Chromium, unless the test is marked `IN_BOTH`."""
    return request.getfixturevalue(getattr(request, "param", "chromium"))


@pytest.fixture
def page(browser):
    with browser.page() as page:
        yield page


@pytest.fixture(scope="package")
def serve(network, tmp_path_factory):
    return lambda config, **options: namespace.gateway(
        tmp_path_factory.mktemp("gateway"), config, network=network, **options
    )


@pytest.fixture(scope="package")
def shared_gateway(serve):
    with serve(CONFIG) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared_gateway):
    """On loopback, without a token, and with no call under way."""
    for live in shared_gateway.request("GET", "/v1/calls?state=live")["calls"]:
        shared_gateway.request("DELETE", f"/v1/calls/{live['id']}")
    return shared_gateway
