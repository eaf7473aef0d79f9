"""The project's own contract. `make lint` runs it on the real code."""

import pytest
from grimp import ImportGraph

from tests.support.import_rules import Interfaces


@pytest.mark.parametrize(
    ("importer", "imported", "kept"),
    [
        ("other.user", "top.core", True),
        ("other.user", "top.core.module", False),
        ("top.stage.inner", "top.core.module", True),
        ("top.core.module", "top.stage.inner", False),
    ],
)
def test_a_packages_modules_are_private_to_it(importer, imported, kept):
    graph = ImportGraph()
    graph.add_import(importer="top.core", imported="top.core.module")
    graph.add_import(importer="top.stage", imported="top.stage.inner")
    graph.add_import(importer=importer, imported=imported)
    contract = Interfaces("", {}, {"open_within_root": ["top.core"], "exported_modules": []})
    assert contract.check(graph, False).kept == kept
