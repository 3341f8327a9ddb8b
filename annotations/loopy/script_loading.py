"""Import a user's script, call it, and report its failures as its own."""

from __future__ import annotations

import importlib
import sys
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import islpy

from nomp.grammar.diagnostics import NompError, Note, Span, nearest
from nomp.kernels import ir


@dataclass(frozen=True, slots=True)
class ScriptCall:
    """`arguments` go between the kernel and the context. `home` is the domain file that names the script."""

    module: str
    function: str
    span: Span
    arguments: tuple[object, ...] = ()
    home: str = ""

    def __str__(self) -> str:
        return f"{self.module}.{self.function}"


@contextmanager
def script_environment(folders: Iterable[str], files: set[Path]) -> Iterator[None]:
    """Search `folders` after Python's own path, and add the user's modules that get imported to `files`.

    Those modules are forgotten afterwards, so that the next kernel sees them as they are then.
    """
    path, before, wrote_bytecode = list(sys.path), set(sys.modules), sys.dont_write_bytecode
    sys.path += [folder for folder in dict.fromkeys(folders) if folder and folder not in path]
    # Bytecode is matched to its source by whole seconds, which would hide a quick edit.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        for name in set(sys.modules) - before:
            file = getattr(sys.modules[name], "__file__", None)
            if file and not name.startswith("nomp.") and not is_installed(Path(file)):
                files.update([Path(file).absolute(), *candidates(name)])
                del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = path, wrote_bytecode


@contextmanager
def carried_scripts(carried: Iterable[ir.File], files: set[Path]) -> Iterator[list[str]]:
    """Folders to search last: where the build found these files, and then one that holds copies of them."""
    scripts = [each for each in carried if each.name.endswith(".py")]
    if not scripts:
        yield []
        return
    with tempfile.TemporaryDirectory(prefix="nomp-carried-") as folder:
        for script in scripts:
            (copy := Path(folder, script.name)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(script.contents)
        try:
            yield [*(each.folder for each in scripts), folder]
        finally:
            files -= {each for each in files if each.is_relative_to(folder)}


def is_installed(path: Path) -> bool:
    # After `pip --target`, no folder is named `site-packages`.
    homes = Path(traceback.__file__).parent, Path(islpy.__file__).parent.parent
    return any(map(path.is_relative_to, homes)) or any(part.endswith("-packages") for part in path.parts)


def candidates(module: str) -> Iterator[Path]:
    """Where a module of this name could appear and be found first."""
    top = module.partition(".")[0]
    for folder in (Path(entry).absolute() for entry in sys.path):
        if not is_installed(folder) and folder.suffix != ".zip":
            yield from (folder / f"{top}.py", folder / top / "__init__.py")


def find_function(call: ScriptCall, files: set[Path]) -> Any:
    name = call.module.removesuffix(".py")
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise _raised(call, error) from None
        advice = f"put {name}.py beside the source, in the working directory or in NOMP_SCRIPTS_DIR"
        raise NompError("script-failure", f"there is no Python module `{name}`", call.span, advice) from None
    except (Exception, SystemExit) as error:
        raise _raised(call, error) from None
    file = getattr(module, "__file__", None)
    files.update([Path(file).absolute()] if file else [])
    function = getattr(module, call.function, None)
    if not callable(function):
        advice = nearest(call.function, (key for key, value in vars(module).items() if callable(value)))
        if hidden := _hidden_script(name, file):
            advice = f"rename {hidden}, since Python's own path is searched first"
        message = f"module `{name}` ({file}) has no function `{call.function}`"
        raise NompError("script-failure", message, call.span, advice)
    return function


def _hidden_script(module: str, found: str | None) -> Path | None:
    """A file of the user's that has the name of a built-in or installed module."""
    is_theirs = found and not is_installed(Path(found))
    return None if is_theirs else next(filter(Path.is_file, candidates(module)), None)


def call_script(call: ScriptCall, kernel: object, context: dict[str, Any], files: set[Path]) -> object:
    function = find_function(call, files)
    try:
        return function(kernel, *call.arguments, context)
    except (Exception, SystemExit) as error:
        raise _raised(call, error) from None


def _raised(call: ScriptCall, error: BaseException) -> NompError:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        each for each in report.stack if each.filename != __file__ and "importlib" not in each.filename
    ]
    message = f"script `{call}` raised {type(error).__name__}: {error}"
    return NompError("script-failure", message, call.span, notes=[Note("".join(report.format()).rstrip())])
