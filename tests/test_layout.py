"""Holds the source tree to what keeps it readable. import-linter checks the imports."""

import ast
import collections
import functools
import importlib.metadata
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
MOST_FILES = 13
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@functools.cache
def modules(folder):
    files = sorted((ROOT / folder).rglob("*.py"))
    return {file.relative_to(ROOT): ast.parse(file.read_text()) for file in files}


def public_classes():
    for path, module in modules("trunkline").items():
        for node in module.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                yield path, node


def declared(*extras):
    lines = PROJECT["dependencies"] + [
        line for extra in extras for line in PROJECT["optional-dependencies"][extra]
    ]
    return {canonicalize_name(Requirement(line).name) for line in lines}


def undeclared(folder, known):
    owners = importlib.metadata.packages_distributions()
    for path, module in modules(folder).items():
        for node in ast.walk(module):
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                top = name.partition(".")[0]
                if top not in (*sys.stdlib_module_names, "trunkline"):
                    sources = owners.get(top) or [top]  # an extra that is not installed
                    if known.isdisjoint(map(canonicalize_name, sources)):
                        yield f"{path}: {top}"


def test_a_folder_can_be_taken_in_at_a_glance():
    files = [path.parent for path in modules("trunkline") if path.name != "__init__.py"]
    assert {str(f): n for f, n in collections.Counter(files).items() if n > MOST_FILES} == {}


def test_every_module_and_public_class_says_what_it_is():
    parts = [*modules("trunkline").items(), *public_classes()]
    assert [f"{p}:{getattr(n, 'name', '')}" for p, n in parts if not ast.get_docstring(n)] == []


def test_no_two_classes_share_a_name():
    places = collections.defaultdict(list)
    for path, node in public_classes():
        places[node.name].append(str(path))
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_every_package_that_the_source_imports_is_declared():
    extras = PROJECT["optional-dependencies"].keys() - {"dev"}
    assert sorted(set(undeclared("trunkline", declared(*extras)))) == []


def test_every_declared_package_is_in_the_lock_file():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    locked = {canonicalize_name(line.partition("==")[0]) for line in lines if "==" in line}
    assert declared("dev", "gpu", "moshi", "pjsua2") - locked <= {"trunkline", "pip"}


def test_every_test_folder_is_a_package():
    """Or pytest keeps its package-scoped servers running to the end of the run."""
    folders = {path.parent for path in (ROOT / "tests").rglob("test_*.py")}
    assert sorted(str(each) for each in folders if not (each / "__init__.py").exists()) == []
