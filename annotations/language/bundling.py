"""Copy into a kernel the user's files that its annotations need, for runs that cannot find them.

Nothing is run to find them. A script's modules are those that its `import` statements name.
"""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name
from pathlib import Path

from nomp.annotations.language import clauses, signatures
from nomp.annotations.language.lookup import SHIPPED, library_for
from nomp.annotations.loopy.script_loading import ScriptCall, is_installed
from nomp.grammar.diagnostics import NompError
from nomp.grammar.domain import syntax
from nomp.kernels import ir


def with_files(kernel: ir.Kernel) -> ir.Kernel:
    """At a link it may have copies already, from its object. A file that is found replaces its copy."""
    library = library_for(kernel)
    modules: list[str] = []
    strings: list[str] = []
    for clause in kernel.annotations:
        with suppress(NompError):  # the build's checks report it
            if clause.name == "transform":
                modules.append(clauses.two_strings(clause, kernel.span)[0])
            elif resolved := clauses.resolve(clause, library, kernel.span):
                strings += [each.value for each in resolved[1] if isinstance(each.value, str)]
        if clause.name == "annotate":
            modules.append(os.environ.get("NOMP_ANNOTATIONS_SCRIPT", ""))
    domains = [each for each in library.loaded if Path(each.span.file).parent != SHIPPED]
    strings += [text for domain in domains for text in _strings(domain)]
    files = list(_scripts(modules, _script_folders(kernel)))
    for domain in domains:
        home, name = os.path.split(domain.span.file)
        files += _read(home, name)
        for name in _passed(domain, "handwritten", "file", strings):
            files += _read(home, name)
        files += _scripts(_passed(domain, "python", "module", strings), _script_folders(kernel, home), home)
    newest = {(each.folder, each.name): each for each in (*kernel.files, *files)}
    return replace(kernel, files=tuple(newest.values()))


def absence(kernel: ir.Kernel, call: ScriptCall, files: set[Path]) -> NompError | None:
    """What a run here would say, if it could not find the script. `files` gains the one that it would."""
    name, folders = call.module.removesuffix(".py"), _script_folders(kernel, str(Path(call.home).parent))
    files.update(Path(each.folder, each.name) for each in _module(name, folders))
    top = name.partition(".")[0]
    is_carried = any(Path(each.name).parts[0].removesuffix(".py") == top for each in kernel.files)
    if is_carried or top in sys.modules or (top and (PathFinder.find_spec(top, folders) or find_spec(top))):
        return None
    advice = f"put {name}.py beside the domain file, or set NOMP_SCRIPTS_DIR to its folder"
    return NompError("script-failure", f"there is no Python module `{name}`", call.span, advice)


def _read(folder: str, name: str) -> list[ir.File]:
    """A file that cannot be read is the run's to report, if it needs it."""
    try:
        return [ir.File(folder, name, Path(folder, name).read_bytes().decode("latin-1"))]
    except (OSError, ValueError):
        return []


def _strings(node: object) -> Iterator[str]:
    """The string constants in part of a domain's tree."""
    match node:
        case syntax.Constant(str(text)):
            yield text
        case syntax.Domain():
            yield from _strings(tuple(node.definitions.values()))
        case syntax.Definition():
            yield from _strings((*(each.default for each in node.parameters), *syntax.statements(node.body)))
        case syntax.Step(inner) | syntax.Let(_, inner) | syntax.Argument(_, inner):
            yield from _strings(inner)
        case syntax.Call(_, parts) | syntax.Operation(_, parts) | tuple(parts):
            for part in parts:
                yield from _strings(part)


def _passed(domain: syntax.Domain, step: str, parameter: str, strings: Sequence[str]) -> Iterator[str]:
    """What the domain may pass to a step's parameter. A value that it works out is one of `strings`."""
    for definition in domain.definitions.values():
        for each in syntax.statements(definition.body):
            if isinstance(each, syntax.Step) and each.call.name == step:
                with suppress(NompError):  # in a definition that this kernel does not use
                    for slot, argument in signatures.of_step(step).bind(each.call.arguments, each.call.span):
                        if slot.name == parameter:
                            is_constant = isinstance(argument.value, syntax.Constant)
                            yield from _strings(argument) if is_constant else strings


def _script_folders(kernel: ir.Kernel, home: str = "") -> list[str]:
    """As a run here would search them, but for the installed packages that it would have too."""
    own = [entry for entry in sys.path if entry and not is_installed(Path(entry))]
    folders = *own, home, ".", os.environ.get("NOMP_SCRIPTS_DIR", ""), kernel.directory
    return [str(Path(folder).absolute()) for folder in folders if folder]


def _scripts(modules: Iterable[str], folders: list[str], home: str = "") -> Iterator[ir.File]:
    """The package that holds the domain in `home` counts as the user's, even if it is installed."""
    package = Path(home)
    while (package.parent / "__init__.py").is_file() and package.parent != package:
        package = package.parent
    pending, seen = [name.removesuffix(".py") for name in modules], set()
    while pending:
        name = pending.pop()
        top = name.partition(".")[0]
        if name in seen or top in ("", "nomp", *sys.stdlib_module_names):
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        for file in _module(name, [*folders, str(package.parent)] if top == package.name else folders):
            yield file
            pending += _imports(file)


def _module(name: str, folders: Sequence[str]) -> list[ir.File]:
    *packages, last = name.split(".")
    for folder in folders:
        spec = PathFinder.find_spec(last, [str(Path(folder, *packages))])
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            return _read(folder, os.path.relpath(spec.origin, folder))
    return []


def _imports(file: ir.File) -> Iterator[str]:
    package = ".".join(Path(file.name).parent.parts)
    with suppress(SyntaxError, ValueError, ImportError):  # the run reports these
        for node in ast.walk(ast.parse(file.contents)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
