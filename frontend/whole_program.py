"""Several files, read so that the kernels of each see the functions of the others."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial

from nomp.grammar.c.compiler import CompilerError
from nomp.grammar.c.linkage import Linkage
from nomp.grammar.c.preprocess import quote, read_preprocessed, run_on_file
from nomp.grammar.c.source import MARKER, Source, unquote
from nomp.grammar.c.unit import Unit
from nomp.grammar.directives.lines import OPENACC_MACRO, OPENMP_MACRO


@dataclass(frozen=True, eq=False)
class File:
    """`output` gives what `cc -E -dD` printed for it in `folder`."""

    name: str
    folder: str
    output: Callable[[], bytes]


class WholeProgram:
    """`definer` gives the file whose definition of a symbol the program uses."""

    def __init__(self, definer: Callable[[str], File | None]) -> None:
        self._definer = cache(definer)
        self._units: dict[tuple[File, str, frozenset[str]], Unit] = {}

    def home(self, file: File, source: Source) -> Unit:
        """The unit of a file whose kernels are to be read."""
        dialects = frozenset({OPENACC_MACRO, OPENMP_MACRO} & source.macros.keys())

        def locate(symbol: str) -> Unit | None:
            other = self._definer(symbol)
            if other is None:
                return None
            return unit if other is file else self._read(other, file.folder, dialects)

        unit = Unit(source, Linkage(locate))
        return unit

    def file_with(self, digest: str) -> File:
        return next(file for (file, _, _), unit in self._units.items() if unit.digest == digest)

    def _read(self, file: File, folder: str, dialects: frozenset[str]) -> Unit:
        """In the caller's dialects too, or an `atomic` in a file built without them would be lost."""
        if (file, folder, dialects) not in self._units:
            text = file.output().decode(errors="surrogateescape")
            text = text if file.folder == folder else _with_full_paths(text, file.folder)
            text += "".join(f"\n#define {each} run\n" for each in sorted(dialects))
            source = read_preprocessed(text.encode(errors="surrogateescape"), file.name)
            self._units[file, folder, dialects] = Unit(source)
        return self._units[file, folder, dialects]


def _with_full_paths(text: str, folder: str) -> str:
    def full(marker: re.Match[str]) -> str:
        path = os.path.join(folder, unquote(marker[2]))  # noqa: PTH118, which keeps a trailing slash
        return marker[0] if marker[2].startswith('"<') else f"# {marker[1]} {quote(path)}{marker[3]}"

    return MARKER.sub(full, text)


class GivenFiles(WholeProgram):
    """Source files with their flags, and no linker. A function that several of them define stays unknown."""

    def __init__(self, flags: dict[str, list[str]]) -> None:
        super().__init__(self._search)
        self._files = {name: File(name, "", _preprocessor(name, each)) for name, each in flags.items()}

    def reader(self, name: str) -> Callable[[Source], Unit]:
        """For `analyse_file`."""
        return partial(self.home, self._files[name])

    def _search(self, symbol: str) -> File | None:
        sources = (each for each in self._files.values() if not each.name.endswith(".nomp"))
        mentioning = (each for each in sources if os.fsencode(symbol) in each.output())
        units = {each: self._read(each, "", frozenset()) for each in mentioning}
        found = [each for each, unit in units.items() if _defines(unit, symbol)]
        found = [each for each in found if not units[each].is_weak(symbol)] or found[:1]
        return found[0] if len(found) == 1 else None


def _preprocessor(name: str, flags: Iterable[str]) -> Callable[[], bytes]:
    @cache
    def output() -> bytes:
        try:
            return run_on_file(name, flags)
        except CompilerError:
            return b""  # reported when the file's own turn comes

    return output


def _defines(unit: Unit, symbol: str) -> bool:
    declared = [each for each in unit.file_scope(symbol) if each.is_function or each.is_variable]
    if not declared or not unit.is_external(declared[0]):
        return False
    if declared[0].is_function:
        return unit.definition(symbol) is not None
    return any(each.node.init or "extern" not in each.node.storage for each in declared)
