"""Finish the kernels that call functions in other files, and link.

A trial link tells which objects the program is made of. Each unit whose kernels want a function that one of
them defines is translated again, as is each that a region calls. Each unit whose globals those kernels use
gains functions that give the addresses. The new objects take the places of the old, in copies of their
archives. No input file changes.
"""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from nomp.cli.cc_arguments import CommandLine, Word, code_flags
from nomp.grammar.c.compiler import CompilerError, has_pragmas, host_compiler, run_compiler
from nomp.grammar.directives.lines import ENTERED_MACRO
from nomp.linking.inputs import TRACE_FLAG, Inputs, Object, write_archive
from nomp.linking.stored import Stored

if TYPE_CHECKING:
    from nomp.frontend.driver import Analysis
    from nomp.frontend.whole_program import File, WholeProgram
    from nomp.runtime.ahead.sources import Sources

_DEFINITION = re.compile(r"^#(?:define|undef) .*", re.MULTILINE)
_DIALECT = re.compile(rb"^#define _NOMP_OPEN(?:ACC|MP) ", re.MULTILINE)
_ADDRESS_HEAD = '__attribute__((__visibility__("hidden"))) const volatile void *{}(void)'


def link(
    line: CommandLine,
    compiled: dict[Word, str],
    before: list[str],
    after: list[str],
    folder: Path,
    finish: Callable[[list[str], Callable[[], Sources]], int],
) -> int:
    """`compiled` has an object for each source. `before` and `after` stand around the user's arguments.

    `finish` makes the real link, given the user's arguments with the new objects, and a way to their sources.
    """
    arguments = line.with_replacements(compiled)
    trial = [
        *arguments,
        *after,
        "-o",
        str(folder / "trial"),
        TRACE_FLAG,
        "-Wl,--unresolved-symbols=ignore-all",
    ]
    if line.last("-fuse-ld=") == "gold" and line.has_prefix("-flto"):  # it would name no object
        trial.append("-fuse-ld=bfd")
    done = run_compiler(before, trial, folder, capture=True)
    if done.returncode:
        sys.stderr.buffer.write(done.stderr)
        return 1
    inputs = Inputs(os.fsdecode(done.stdout), folder)
    program = _Program(inputs, line.redirected_symbols())
    texts = program.texts()
    if texts is None:
        return 1
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = {
            old: pool.submit(_compile, old, text, folder / f"unit{number}")
            for number, (old, text) in enumerate(texts.items())
        }
    new = {old: job.result() for old, job in jobs.items()}
    for old in new:
        if lost := inputs.symbols(old).keys() - inputs.symbols(new[old]).keys():
            raise CompilerError(
                f"nomp-cc: error: {old} has changed since nomp-cc compiled it: `{min(lost)}` is new\n"
                "help: link the objects as nomp-cc wrote them, or put them in an archive"
            )
    return finish(_with_objects(arguments, inputs, new, folder), program.sources)


def _source(of: Object) -> Stored:
    assert of.source
    return of.source


class _Program:
    """`redirected` are the symbols that the linker's options bind elsewhere."""

    def __init__(self, inputs: Inputs, redirected: set[str]) -> None:
        self._inputs, self._redirected = inputs, redirected
        self._units = [each for each in inputs.objects if each.source]

    def _definer(self, symbol: str) -> Object | None:
        found = None if symbol in self._redirected else self._inputs.definer(symbol)
        return found if found and found.source else None

    def _changes(self, unit: Object) -> bool:
        """Whether the rest of the program makes a difference to a unit's kernels."""
        summary = _source(unit).summary
        definers = [self._inputs.definer(symbol) for symbol in summary.wanted]
        is_weak = (symbol in self._inputs.symbols(unit) for symbol in summary.wanted)
        calls_pointer = any(symbol.startswith("*") for symbol in summary.wanted) and len(self._units) > 1
        return (
            summary.is_unfinished
            or calls_pointer
            or any(
                found is not unit and (self._definer(symbol) or overridden)
                for symbol, found, overridden in zip(summary.wanted, definers, is_weak, strict=True)
            )
        )

    def texts(self) -> dict[Object, str] | None:
        """The C of each object that must be compiled again. None if a kernel is refused."""
        changed = self._changed
        texts = self._translated() if changed else {}
        for unit in self._units:
            for message in () if unit in (texts or changed) else _source(unit).summary.held:
                print(message, file=sys.stderr)
        return texts

    def sources(self) -> Sources:
        from nomp.runtime.ahead.sources import Sources

        units = {file: unit for unit, file in self._files.items()}
        return Sources(units, lambda file: self._analysis(units[file]).program, self._defining_file)

    @cached_property
    def _changed(self) -> list[Object]:
        return [each for each in self._units if self._changes(each)]

    @cached_property
    def _files(self) -> dict[Object, File]:
        from nomp.frontend.whole_program import File

        return {
            unit: File(kept.summary.file, kept.summary.folder, kept.output, kept.summary.files)
            for unit, kept in zip(self._units, map(_source, self._units), strict=True)
        }

    def _defining_file(self, symbol: str) -> File | None:
        return self._files[found] if (found := self._definer(symbol)) else None

    @cached_property
    def _whole(self) -> WholeProgram:
        from nomp.frontend.whole_program import WholeProgram

        callers = [self._files[each] for each in self._changed]
        return WholeProgram(self._defining_file, self._files.values(), callers)

    def _analysis(self, unit: Object) -> Analysis:
        from nomp.frontend.driver import analyse_preprocessed

        file = self._files[unit]
        output = file.output() + f"\n#define {ENTERED_MACRO} 1\n".encode() * (file in self._whole.entered)
        with contextlib.chdir(_folder(unit)):
            return analyse_preprocessed(output, file.name, partial(self._whole.home, file))

    def _translated(self) -> dict[Object, str] | None:
        from nomp.cli.cc_translation import translate
        from nomp.frontend.lower.linked import ADDRESS_CALL

        files, whole = self._files, self._whole
        texts: dict[Object, str] = {}
        addresses: dict[Object, dict[str, str]] = defaultdict(dict)
        pending = [each for each in self._units if each in self._changed or files[each] in whole.entered]
        is_refused = False
        for unit in pending:
            file, output = files[unit], _source(unit).output()
            if file not in whole.entered and not has_pragmas(output, bool(_DIALECT.search(output))):
                texts[unit] = _DEFINITION.sub("", output.decode(errors="surrogateescape"))
                continue
            analysis, summary = self._analysis(unit), _source(unit).summary
            with contextlib.chdir(_folder(unit)):
                done = translate(analysis, False, summary.reported, CommandLine(summary.flags).ahead_flags)
            is_refused |= done.text is None
            calls = {found[0]: found for found in ADDRESS_CALL.finditer(done.text or "")}
            for call, (digest, name) in ((call, found.groups()) for call, found in calls.items()):
                owner = next(each for each in files if files[each] is whole.file_with(digest))
                addresses[owner][call] = name
                pending += [] if owner in pending else [owner]
            # A kernel has no calls, so without these the linker would leave out members that cc's link takes.
            kept = [symbol for symbol in done.wanted if self._definer(symbol) not in (None, unit)]
            heads = "".join(f"{_ADDRESS_HEAD.format(call)}; " for call in calls)
            heads += "".join(f'__asm__(".globl {symbol}"); ' for symbol in kept)
            texts[unit] = (done.text or "").replace('# 1 "<nomp>" 1 3\n', f'# 1 "<nomp>" 1 3\n{heads}', 1)
        for owner, exported in addresses.items():
            bodies = (
                f"{_ADDRESS_HEAD.format(call)} {{ return &{name}; }}" for call, name in exported.items()
            )
            texts[owner] += '\n# 1 "<nomp>" 3\n' + "\n".join(bodies) + "\n"
        return None if is_refused else texts


def _folder(unit: Object) -> Path:
    """Where it was compiled, if that still exists."""
    folder = Path(_source(unit).summary.folder)
    return folder if folder.is_dir() else Path()


def _compile(old: Object, text: str, folder: Path) -> Object:
    """Its author has seen the warnings. A library must not choose what runs, so its flags are sifted."""
    summary = _source(old).summary
    source = folder / f"{Path(summary.file).stem}.i"
    folder.mkdir()
    source.write_bytes(text.encode(errors="surrogateescape"))
    output = source.with_suffix(".o")
    command = [*host_compiler(), *code_flags(summary.flags), "-w", "-c", str(source), "-o", str(output)]
    done = subprocess.run(command, cwd=_folder(old), capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CompilerError(
            f"{done.stderr}nomp-cc: error: cannot compile {summary.file} again, for kernels that span files\n"
            f"help: link with the NOMP_CC that compiled {old}"
        )
    return Object(old.name, output.read_bytes(), output)


def _with_objects(arguments: list[str], inputs: Inputs, new: dict[Object, Object], folder: Path) -> list[str]:
    places = {old.path: each.path for old, each in new.items() if old.path}
    archives = list(dict.fromkeys(old.archive for old in new if old.archive))
    for number, archive in enumerate(archives):
        places[archive] = copy = folder / f"archive{number}" / archive.name
        write_archive(copy, [(each.name, new.get(each, each).data) for each in inputs.archives[archive]])
    named: set[Path] = set()

    def moved(word: str) -> str:
        if word.startswith("-Wl,"):
            return ",".join(["-Wl", *map(moved, word.split(",")[1:])])
        named.add(path := Path(word).resolve())
        return str(places.get(path, word))

    replaced = list(map(moved, arguments))
    # The others were found through `-l`.
    return [*(f"-L{folder}/archive{k}" for k, each in enumerate(archives) if each not in named), *replaced]
