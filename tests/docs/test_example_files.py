"""The checks of examples/ that need no server."""

import os
import re
import subprocess
import sys

import pytest

from tests.docs import pages
from tests.docs.pages import ROOT

EXAMPLES = ROOT / "examples"
FOLDERS = sorted(path for path in EXAMPLES.glob("[!._]*") if path.is_dir())


def test_every_example_is_run_by_a_test():
    tests = (ROOT / "tests/docs/test_examples.py").read_text()
    assert set(re.findall(r'example\("(\w+)"\)', tests)) == {folder.name for folder in FOLDERS}
    assert [path.name for path in EXAMPLES.glob("[!.]*") if path.is_file()] == ["README.md"]


def test_every_example_is_in_the_index():
    listed = {link.split("/")[0] for link in pages.links(EXAMPLES / "README.md")}
    assert {folder.name for folder in FOLDERS} - listed == set()


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*/test_*.py")), ids=pages.name_of)
def test_an_examples_own_tests_pass(file):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", os.devnull]
    result = subprocess.run(
        [*command, "--rootdir", ".", file.name],
        cwd=file.parent,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ["support.py", "acme.toml"])
def test_the_tutorial_shows_the_files_of_its_example(name):
    tutorial = ROOT / "docs/getting-started/tutorial.md"
    first = next(block for block in pages.blocks(pages=[tutorial]) if block.file_name == name)
    assert (EXAMPLES / "llm_tool" / name).read_text().endswith(first.text.partition("\n")[2])
