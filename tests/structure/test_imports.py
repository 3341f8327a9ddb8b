"""A folder imports only from those before it, and every package that nomp imports is declared."""

import ast
import re
import sys
import tomllib

import pytest
import support

from nomp.cli.main import COMMANDS

ORDER = ("grammar", "kernel", "domains", "annotations", "frontend", "codegen", "lint", "runtime", "nomp")
PROJECT = tomllib.loads((support.ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["setuptools"]["package-dir"]


def imports(folder):
    """Each file, with the full name of each thing that it imports, also inside functions."""
    for path in (support.ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, prefix + alias.name) for alias in node.names)


def test_every_folder_has_a_place():
    assert set(ORDER) == set(PACKAGES.values())


@pytest.mark.parametrize("folder", ORDER)
def test_a_folder_imports_only_from_those_before_it(folder):
    later = ORDER[ORDER.index(folder) + 1 :]
    own = [(file, name) for file, name in imports(folder) if name.partition(".")[0] == "nomp"]
    assert not [each for each in own if PACKAGES.get(".".join(each[1].split(".")[:2]), "nomp") in later]


def test_every_imported_package_is_declared():
    project = PROJECT["project"]
    extras = project["optional-dependencies"].values()
    required = [*project["dependencies"], *(each for extra in extras for each in extra)]
    declared = {re.match(r"[\w-]+", each)[0] for each in required}
    imported = {name.partition(".")[0] for folder in ORDER for _, name in imports(folder)}
    assert imported - sys.stdlib_module_names - declared == {"nomp"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_imports_in_a_fresh_python(command):
    """Most tests fork a Python that has nomp imported, which would hide a cycle."""
    assert f"usage: nomp {command}" in support.run("nomp", command, "--help", fresh=True).stdout


def test_a_plain_kernel_compiles_without_the_parsers(tmp_path):
    (tmp_path / "main.c").write_text(
        "int main(void) {\n  int a[8];\n#pragma nomp update(alloc: a)\n"
        "#pragma nomp for\n  for (int i = 0; i < 8; i++) a[i] = i;\n}\n"
    )
    support.run("nomp-cc", tmp_path / "main.c", "-o", tmp_path / "main", fresh=True)
    settings = {"NOMP_BACKEND": "cpu", "NOMP_CACHE_DIR": tmp_path / "cache", "PYTHONPROFILEIMPORTTIME": 1}
    imported = set(support.run(tmp_path / "main", env=settings).stderr.split())
    assert "islpy" in imported
    assert not imported & {"lark", "pycparser", "loopy", "numpy"}
