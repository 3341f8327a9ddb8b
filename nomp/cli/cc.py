"""`nomp-cc`: a C compiler that understands nomp's pragmas.

A source with pragmas is preprocessed, rewritten, and handed to the host compiler in the source's place.
Every object keeps its source, for kernels that call it from other files (`nomp.linking`). Without any
pragmas, this process imports as little as it can.
"""

from __future__ import annotations

import gc
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nomp.cli.cc_arguments import CommandLine, Word, code_flags
from nomp.grammar.c.compiler import (
    FLAGS_MACRO,
    CompilerError,
    cannot_run,
    flags_value,
    has_pragmas,
    host_compiler,
    run_compiler,
    run_preprocessor,
)
from nomp.linking import stored
from nomp.runtime.ahead import FLAG as AHEAD_FLAG
from nomp.runtime.paths import include_dir, link_flags, static_link_flags

if TYPE_CHECKING:
    from nomp.cli.cc_translation import Translation
    from nomp.runtime.ahead.sources import Sources

# Compilers hold these warnings back inside macros and after certain comments, and both are gone by now.
_QUIET_GCC = ["-Wno-implicit-fallthrough", "-Wno-tautological-compare", "-Wno-misleading-indentation"]
_QUIET_CLANG = [
    *("-Qunused-arguments", "-Wno-parentheses-equality", "-Wno-tautological-compare", "-Wno-self-assign"),
    *("-Wno-constant-logical-operand", "-Wno-unused-value", "-Wno-misleading-indentation"),
]
# An object that waits for the link is compiled without its pragmas, which may be all that uses a name.
_QUIET_UNFINISHED = [
    f"-Wno-unused-{each}" for each in ("variable", "parameter", "function", "but-set-variable")
]
_OTHER_LANGUAGES = (".cc", ".cpp", ".cxx", ".f", ".f90")
_QUERIES = ("-M", "-MM", "-###", "--help")


class _Refused(Exception):
    """The diagnostics have been printed."""


def main() -> int:
    try:
        return _compile(CommandLine(sys.argv[1:]))
    except CompilerError as error:
        print(error, file=sys.stderr)
    except OSError as error:
        print(f"nomp-cc: error: {error}", file=sys.stderr)
    except _Refused:
        pass
    except KeyboardInterrupt:
        return 130
    return 1


def _print_versions(line: CommandLine) -> int:
    """The host compiler's comes first, which is where build systems look for it."""
    import subprocess

    from nomp.grammar.version import banner

    command = [*host_compiler(), *line.with_replacements({})]
    theirs = b""
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE)
        theirs = done.stdout
    except OSError as error:
        raise cannot_run(command[0], error) from None
    finally:  # in one write, since `| head -1` closes the pipe after the first
        sys.stdout.buffer.write(theirs + f"{banner()}\n".encode())
    return done.returncode


def _compile(line: CommandLine) -> int:
    if line.has("--version"):
        return _print_versions(line)
    others = [
        item.name for item in line.items if item.is_input and item.name.lower().endswith(_OTHER_LANGUAGES)
    ]
    if others and line.has_openacc:
        raise CompilerError(f"nomp-cc: error: -fopenacc takes only C, and {others[0]} is not")
    needs_preprocessing = any(
        item.is_input and item.name[-2:] not in (".o", ".a", ".i", ".s") for item in line.items
    )
    own = ["-D_NOMP", *line.dialect_macros, "-isystem", str(include_dir())]
    if line.has("-M", "-MM") and any((used := _files_used(line, own)).values()):
        from nomp.cli.cc_dependencies import write_rules

        write_rules(line, own, used)
        return 0
    is_query = line.has(*_QUERIES) or (line.has("-E") and line.has("-P", "-C", "-CC", "-dM", "-dD"))
    sources = [] if is_query else [item for item in line.items if item.kind in ("c", "cpp-output")]
    preprocessed = {item: _preprocess(line, item, own) for item in sources}
    texts = {item: text for item, text in preprocessed.items() if _is_replaced(line, item, text)}
    before = [*host_compiler(), *(own if needs_preprocessing or line.has("-E") else [])]
    if line.ahead_flags:
        from nomp.runtime.ahead.targets import check_spelling

        check_spelling(line.ahead_flags)
    held = _held_by_objects(line) if line.links and not is_query else set()
    spans_files, uses_libnomp = "others" in held, bool(texts) or "libnomp" in held
    after = _libnomp(line, uses_libnomp, "ahead" in held) if line.links else []
    links_ahead = line.links and uses_libnomp and bool(line.ahead_flags or line.is_static or "ahead" in held)
    if not (
        texts or spans_files or links_ahead or line.has_response_file or (sources and line.makes_objects)
    ):
        try:
            os.execvp(before[0], [*before, *line.with_replacements({}), *after])
        except OSError as error:
            raise cannot_run(before[0], error) from None
    gc.set_threshold(100_000)  # most objects live as long as the process
    translated = _translate(line, texts)
    if line.has("-E") and translated:
        return _print_preprocessed(line, own, translated)
    with tempfile.TemporaryDirectory(prefix="nomp-cc-") as folder:
        build = _Build(line, before, after, preprocessed, translated, Path(folder), links_ahead)
        spans_files |= line.links and any(each.wanted for each in translated.values())
        return build.through_link_step(spans_files) if spans_files or links_ahead else build.in_one_command()


class _Build:
    """The host compiler's part. `before` and `after` stand around the user's arguments."""

    def __init__(
        self,
        line: CommandLine,
        before: list[str],
        after: list[str],
        preprocessed: dict[Word, bytes],
        translated: dict[Word, Translation],
        folder: Path,
        links_ahead: bool,
    ) -> None:
        self._line, self._before, self._after, self._folder = line, before, after, folder
        self._preprocessed, self._translated, self._links_ahead = preprocessed, translated, links_ahead
        self._replaced = {
            item: _write(item, each, folder / str(k)) for k, (item, each) in enumerate(translated.items())
        }

    def in_one_command(self) -> int:
        line = self._line
        status = self._run(*self._with_sources(), *self._after)
        for source in self._preprocessed if line.makes_objects and not status else ():
            self._store(source, line.object_of(source))
        return status

    def through_link_step(self, spans_files: bool) -> int:
        """Unless a kernel `spans_files`, the objects serve only to learn what the program holds.

        The real link then takes the sources, so that the files of --coverage and its like are kept.
        """
        from nomp.linking.step import link

        objects = {}
        for number, source in enumerate(self._preprocessed):
            objects[source] = output = str(self._folder / f"{Path(source.name).stem}.{number}.o")
            replaced = self._replaced.get(source)
            words = [*self._quiet(), replaced] if replaced else ["-x", source.kind, source.name]
            words += [] if spans_files else ["-w"]
            if status := self._run(*self._line.compiler_flags(), "-c", *words, "-o", output):
                return status
            self._store(source, Path(output))
        finish = partial(self._finish, None if spans_files else self._with_sources())
        return link(self._line, objects, self._before, self._after, self._folder, finish)

    def _with_sources(self) -> list[str]:
        return [*self._line.with_replacements(self._replaced), *self._quiet()]

    def _finish(self, real: list[str] | None, arguments: list[str], sources: Callable[[], Sources]) -> int:
        if not self._links_ahead:
            return self._run(*arguments, *self._after)
        from nomp.linking.ahead import link_ahead

        return link_ahead(
            self._line, self._before, arguments, real or arguments, self._after, self._folder, sources
        )

    def _run(self, *arguments: str) -> int:
        return run_compiler(self._before, list(arguments), self._folder).returncode

    def _quiet(self) -> list[str]:
        if not self._translated:
            return []
        is_clang = any(b"#define __clang__ " in text for text in self._preprocessed.values())
        is_unfinished = any(each.is_unfinished for each in self._translated.values())
        quiet = [*(_QUIET_CLANG if is_clang else _QUIET_GCC), "-Wno-unused-label"]  # a clause may name it
        return quiet + _QUIET_UNFINISHED * is_unfinished

    def _store(self, source: Word, output: Path) -> None:
        """Keep the source in its object, unless nomp would misread it with no assertion to say so."""
        line, done = self._line, self._translated.get(source)
        is_readable = done or (source.kind == "c" and not line.has("-fsingle-precision-constant"))
        if not line.keeps_source or not is_readable:
            return
        results = (done.wanted, done.reported, done.held, done.is_unfinished) if done else ([], [], [], False)
        flags = code_flags(line.compiler_flags()) + _ahead_flags_for_objects(line)
        summary = stored.Summary(source.name, str(Path.cwd()), flags, *results, done.files if done else ())
        if stored.store(output, summary, self._preprocessed[source]) or not done or not output.is_file():
            return
        for message in done.held:
            print(message, file=sys.stderr)
        if done.is_unfinished:
            output.unlink()
            raise CompilerError(
                f"nomp-cc: error: the object of {source.name} cannot keep its source for the link\n"
                "help: with clang, leave out -flto"
            )


def _preprocess(line: CommandLine, source: Word, own: list[str]) -> bytes:
    if source.kind == "cpp-output":
        text = sys.stdin.buffer.read() if source.name == "-" else Path(source.name).read_bytes()
        if line.has_openacc:  # preprocessed text has lost the macro that switches the dialect on
            text += b"\n#define _NOMP_OPENACC run\n"
        return text + f"\n#define {FLAGS_MACRO} {flags_value(line.preprocessor_flags())}\n".encode()
    flags = ["-dD", *own, *line.preprocessor_flags(), *line.dependency_flags(source.name)]
    done = run_preprocessor([*flags, "-x", "c", source.name])
    if _is_replaced(line, source, done.stdout):  # or else the compiler repeats them
        sys.stderr.buffer.write(done.stderr)
    return done.stdout


def _files_used(line: CommandLine, own: list[str]) -> dict[Word, list[Path]]:
    """Each source's domains and scripts. Its faults are for the compiler, or the build, to report."""
    found = {}
    for source in (item for item in line.items if item.kind == "c" and item.name != "-"):
        with suppress(CompilerError):
            text = run_preprocessor(["-dD", *own, *line.preprocessor_flags(), "-x", "c", source.name]).stdout
            if has_pragmas(text):
                from nomp.linking.carried import paths_used

                found[source] = paths_used(text, source.name)
    return found


def _is_replaced(line: CommandLine, source: Word, text: bytes) -> bool:
    """Whether it has pragmas, or came from standard input and cannot be read again."""
    return source.name == "-" or has_pragmas(text, bool(line.dialect_macros))


def _held_by_objects(line: CommandLine) -> set[str]:
    """Whether some may want `others`, use `libnomp`, or were compiled `ahead`. A thin archive may."""
    found = set()
    for data in (each.read_bytes() for each in line.linked_files()):
        is_thin = data.startswith(stored.THIN_ARCHIVE)
        tests = {
            "others": stored.wants_others(data),
            "libnomp": is_thin or b"nomp_" in data,
            "ahead": AHEAD_FLAG.encode() in data,
        }
        found |= {name for name, holds in tests.items() if holds}
    return found


def _libnomp(line: CommandLine, is_used: bool, has_compiled_kernels: bool) -> list[str]:
    if line.is_static:
        return static_link_flags() if is_used else []
    # A copy beside the program comes first.
    movable = ["-Wl,-rpath,$ORIGIN"] if is_used and (line.ahead_flags or has_compiled_kernels) else []
    return [*movable, "-Wl,--push-state,--as-needed", *link_flags(), "-Wl,--pop-state"]


def _ahead_flags_for_objects(line: CommandLine) -> list[str]:
    """A command that links compiles its kernels once it has them all."""
    return [] if line.links or line.has("-E", "-fsyntax-only") else line.ahead_flags


def _translate(line: CommandLine, texts: dict[Word, bytes]) -> dict[Word, Translation]:
    if not texts:
        return {}
    from nomp.cli.cc_dependencies import add_prerequisites
    from nomp.cli.cc_translation import translate
    from nomp.frontend.driver import analyse_preprocessed

    may_wait = line.keeps_source and (line.makes_objects or line.links or line.has("-fsyntax-only"))
    found = {
        item: translate(analyse_preprocessed(text, item.name), may_wait, (), _ahead_flags_for_objects(line))
        for item, text in texts.items()
    }
    if any(each.text is None for each in found.values()):
        raise _Refused
    for item, each in found.items():
        add_prerequisites(line, item, [Path(folder, name) for folder, name, _ in each.files])
    return found


def _encoded(translation: Translation) -> bytes:
    return (translation.text or "").encode(errors="surrogateescape")


def _write(source: Word, translation: Translation, folder: Path) -> str:
    """The compiler names its outputs after its input, so the stem is kept."""
    path = folder / f"{Path(source.name).stem}.i"
    folder.mkdir()
    path.write_bytes(_encoded(translation))
    return str(path)


def _print_preprocessed(line: CommandLine, own: list[str], translated: dict[Word, Translation]) -> int:
    flags = [*own, *line.preprocessor_flags()]
    inputs = [item for item in line.items if item.is_input]
    text = b"".join(
        _encoded(translated[each]) if each in translated else run_preprocessor([*flags, each.name]).stdout
        for each in inputs
    )
    if (output := line.last("-o")) and output != "-":
        Path(output).write_bytes(text)
    else:
        sys.stdout.buffer.write(text)
    return 0
