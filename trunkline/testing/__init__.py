"""For users' tests: a fake call to give to a tool, and a whole simulated call."""

from trunkline.testing.fake_call import FakeCall, Transfer
from trunkline.testing.scenarios import simulate

__all__ = ["FakeCall", "Transfer", "simulate"]
