"""`nomp-cc`: a C compiler that understands nomp's pragmas.

A source with pragmas is preprocessed, rewritten, and handed to the host compiler in the source's place.
Without any, this process becomes the host compiler, having imported as little as it can.
"""

from __future__ import annotations

import gc
import os
import subprocess
import sys
from pathlib import Path

from nomp.cli.cc_arguments import CommandLine, Word
from nomp.grammar.c.compiler import (
    FLAGS_MACRO,
    CompilerError,
    cannot_run,
    flags_value,
    has_pragmas,
    host_compiler,
    run_preprocessor,
)
from nomp.runtime.paths import include_dir, link_flags

# Compilers hold these warnings back inside macros and after certain comments, and both are gone by now.
_QUIET_GCC = ["-Wno-implicit-fallthrough", "-Wno-tautological-compare", "-Wno-misleading-indentation"]
_QUIET_CLANG = [
    *("-Qunused-arguments", "-Wno-parentheses-equality", "-Wno-tautological-compare", "-Wno-self-assign"),
    *("-Wno-constant-logical-operand", "-Wno-unused-value", "-Wno-misleading-indentation"),
]
_OTHER_LANGUAGES = (".cc", ".cpp", ".cxx", ".f", ".f90")
_QUERIES = ("-M", "-MM", "-###", "--version", "--help")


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


def _compile(line: CommandLine) -> int:
    others = [
        item.name for item in line.items if item.is_input and item.name.lower().endswith(_OTHER_LANGUAGES)
    ]
    if others and line.has_openacc:
        raise CompilerError(f"nomp-cc: error: -fopenacc takes only C, and {others[0]} is not")
    needs_preprocessing = any(
        item.is_input and item.name[-2:] not in (".o", ".a", ".i", ".s") for item in line.items
    )
    own = ["-D_NOMP", *line.dialect_macros, "-isystem", str(include_dir())]
    is_query = line.has(*_QUERIES) or (line.has("-E") and line.has("-P", "-C", "-CC", "-dM", "-dD"))
    sources = [] if is_query else [item for item in line.items if item.kind in ("c", "cpp-output")]
    texts = {item: text for item in sources if (text := _text_to_translate(line, item, own)) is not None}
    before = [*host_compiler(), *(own if needs_preprocessing or line.has("-E") else [])]
    after = ["-Wl,--push-state,--as-needed", *link_flags(), "-Wl,--pop-state"] if line.links else []
    after = [] if line.has("-static", "-static-pie") and not texts else after
    if not texts and not line.has_response_file:
        try:
            os.execvp(before[0], [*before, *line.with_replacements({}), *after])
        except OSError as error:
            raise cannot_run(before[0], error) from None
    translated = _translate(texts)
    if line.has("-E") and translated:
        return _print_preprocessed(line, own, translated)
    quiet = _QUIET_CLANG if any(b"#define __clang__ " in text for text in texts.values()) else _QUIET_GCC
    return _run_compiler(line, before, translated, [*(quiet if texts else []), *after])


def _text_to_translate(line: CommandLine, source: Word, own: list[str]) -> bytes | None:
    """The preprocessed source if it has pragmas, or came from standard input and cannot be read again."""
    if source.kind == "cpp-output":
        text = sys.stdin.buffer.read() if source.name == "-" else Path(source.name).read_bytes()
        if line.has_openacc:  # preprocessed text has lost the macro that switches the dialect on
            text += b"\n#define _NOMP_OPENACC run\n"
        text += f"\n#define {FLAGS_MACRO} {flags_value(line.preprocessor_flags())}\n".encode()
        return text if source.name == "-" or has_pragmas(text, bool(line.dialect_macros)) else None
    flags = ["-dD", *own, *line.preprocessor_flags(), *line.dependency_flags(source.name)]
    done = run_preprocessor([*flags, "-x", "c", source.name])
    if source.name != "-" and not has_pragmas(done.stdout, bool(line.dialect_macros)):
        return None
    sys.stderr.buffer.write(done.stderr)
    return done.stdout


def _translate(texts: dict[Word, bytes]) -> dict[Word, bytes]:
    if not texts:
        return {}
    gc.set_threshold(100_000)  # most objects live as long as the process
    from nomp.codegen.host.rewrite import rewrite
    from nomp.frontend.driver import analyse_preprocessed
    from nomp.grammar.render import render

    analyses = {source: analyse_preprocessed(text, source.name) for source, text in texts.items()}
    for diagnostic in (each for analysis in analyses.values() for each in analysis.diagnostics):
        print(render(diagnostic, sys.stderr.isatty()), file=sys.stderr)
    if any(analysis.has_errors for analysis in analyses.values()):
        raise _Refused
    declarations = "".join(
        (include_dir() / name).read_text() for name in ("nomp_pragma.h", "nomp_directives.h")
    )
    programs = {source: analysis.program for source, analysis in analyses.items() if analysis.program}
    return {
        source: (
            rewrite(each, declarations) if each.sites or each.directives.placed else each.unit.source.text
        ).encode(errors="surrogateescape")
        for source, each in programs.items()
    }


def _print_preprocessed(line: CommandLine, own: list[str], translated: dict[Word, bytes]) -> int:
    flags = [*own, *line.preprocessor_flags()]
    inputs = [item for item in line.items if item.is_input]
    text = b"".join(translated.get(each) or run_preprocessor([*flags, each.name]).stdout for each in inputs)
    if (output := line.last("-o")) and output != "-":
        Path(output).write_bytes(text)
    else:
        sys.stdout.buffer.write(text)
    return 0


def _run_compiler(
    line: CommandLine, before: list[str], translated: dict[Word, bytes], after: list[str]
) -> int:
    import re
    import tempfile

    with tempfile.TemporaryDirectory(prefix="nomp-cc-") as folder:
        replaced = {}
        for number, (source, text) in enumerate(translated.items()):
            # The compiler names its outputs after its input, so the stem is kept.
            path = Path(folder, str(number), f"{Path(source.name).stem}.i")
            path.parent.mkdir()
            path.write_bytes(text)
            replaced[source] = str(path)
        arguments = line.with_replacements(replaced)
        if line.has_response_file:
            response = Path(folder, "arguments")
            escaped = (re.sub(r"""[\s\\'"]""", r"\\\g<0>", word) or '""' for word in arguments)
            response.write_bytes(os.fsencode("\n".join(escaped)))
            arguments = [f"@{response}"]
        try:
            status = subprocess.run([*before, *arguments, *after]).returncode
        except OSError as error:
            raise cannot_run(before[0], error) from None
    return status if status >= 0 else 128 - status
