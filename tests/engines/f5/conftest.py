"""These tests run in their own environment: make test-f5."""

import os

os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["WANDB_MODE"] = "disabled"
