"""Which package may import which. Imports inside functions count too, unless a test says otherwise."""

import ast
import functools
import graphlib
import importlib.util
import re

import pytest

from tests.support import ROOT

# From the bottom up. A module may import from its own group and from the rows above it here, so the groups that share
# a row may not import each other.
LAYERS = [
    ["transforms transforms.errors transforms.columns transforms.hashing transforms.core transforms.storage"],
    ["transforms.blobs", "transforms.formats"],
    ["transforms.dataset"],
    ["transforms.stages transforms.scan"],
    ["transforms.kinds"],
    ["beam_jobs beam_jobs._transforms beam_jobs.bootstrap"],
    ["beam_jobs.framework"],
    ["beam_jobs.jobs", "beam_jobs.runners"],
    ["beam_jobs.cli"],
    ["beam_jobs.api", "beam_jobs.__main__"],
]
PLACES = {name: (row, group) for row, groups in enumerate(LAYERS) for group in groups for name in group.split()}
BEAM_INTERNALS = "beam_jobs.runners.local.beam_internals"
PUBLIC_BEAM = (
    "apache_beam.coders",
    "apache_beam.io",
    "apache_beam.metrics",
    "apache_beam.options.pipeline_options",
    "apache_beam.pvalue",
    "apache_beam.runners.runner",
    "apache_beam.transforms.window",
    "apache_beam.typehints",
)
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("beam_jobs", "transforms")
    for path in (ROOT / package).rglob("*.py")
}


@functools.cache
def imports(module, at_load=False):
    """The modules that one imports. With `at_load`, only those outside functions and `if TYPE_CHECKING`."""
    package = module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]
    tree, found = ast.parse(FILES[module].read_bytes()), set()
    for node in tree.body if at_load else ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = {f"{source}.{alias.name}" for alias in node.names}
            found |= {name if name in FILES or source not in FILES else source for name in names}
    return found


def within(module, *packages):
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def chains(module, at_load):
    """{module that it imports, directly or not: the chain of imports that leads there}"""
    found, pending = {module: module}, [module]
    for current in pending:
        for name in sorted(imports(current, at_load) - set(found) if current in FILES else ()):
            found[name] = f"{found[current]} -> {name}"
            pending.append(name)
    return found


def test_no_module_imports_from_a_higher_layer():
    def place(module):
        return PLACES[".".join(module.split(".")[:2])]  # a KeyError means that a new package needs a row in LAYERS

    edges = [(module, other) for module in FILES for other in imports(module) if other in FILES]
    assert [f"{a} -> {b}" for a, b in edges if place(a) != place(b) and place(b)[0] >= place(a)[0]] == []


@pytest.mark.parametrize(("package", "at_load"), [("beam_jobs", False), ("transforms", True)])
def test_no_imports_form_a_circle(package, at_load):
    graph = {module: imports(module, at_load) - {module} for module in FILES if within(module, package)}
    graphlib.TopologicalSorter(graph).prepare()  # its CycleError names the circle


@pytest.mark.parametrize(
    ("packages", "forbidden", "at_load"),
    [
        (["transforms.formats", "transforms.dataset", "transforms.storage"], ["apache_beam"], True),
        (["beam_jobs.api.caller"], ["apache_beam", "transforms"], True),
        (["beam_jobs.runners.execute", "beam_jobs.cli.main", "beam_jobs.api.child"], [BEAM_INTERNALS], True),
        (["beam_jobs.runners.remote"], ["beam_jobs.runners.local", "beam_jobs.runners.execute"], False),
    ],
)
def test_what_a_package_never_loads(packages, forbidden, at_load):
    reached = [item for module in FILES if within(module, *packages) for item in chains(module, at_load).items()]
    assert reached
    assert [chain for name, chain in reached if within(name, *forbidden)] == []


def test_only_one_package_imports_private_parts_of_beam():
    uses = {
        (module, name)
        for module in FILES
        for name in imports(module)
        if name.startswith("apache_beam.") and not within(name, *PUBLIC_BEAM) and not within(module, BEAM_INTERNALS)
    }
    # A job's classes keep their identity on a worker only if side inputs go through the pickler that sent the job.
    assert {name for _, name in uses} <= {"apache_beam.internal.cloudpickle.cloudpickle"}, uses
    importers = {module for module in FILES for name in imports(module) if within(name, BEAM_INTERNALS)}
    assert all(within(module, "beam_jobs.runners.local") for module in importers), importers


def test_the_architecture_page_lists_the_folders():
    page = (ROOT / "docs/architecture.md").read_text()
    named = set(re.findall(r"`((?:beam_jobs|transforms|tests)/[\w/.]*)`", page))
    assert [path for path in named if not (ROOT / path).exists()] == []
    top = {path.relative_to(ROOT).parts[:2] for path in FILES.values()}
    listed = {tuple(path.split("/")[:2]) for path in re.findall(r"`([\w/.]+)`", page.partition("## Stages")[0])}
    assert {parts for parts in top - listed if not parts[1].startswith("__")} == set()
