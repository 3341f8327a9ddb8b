"""From the output of `cc -E -dD` to a Source whose pragmas have their macros expanded.

The preprocessor leaves unknown pragmas alone. So the definitions are replayed through it in order, with
each pragma as ordinary text between them, and the pragma's own keywords disguised.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from nomp.grammar import limits
from nomp.grammar.c import tokens
from nomp.grammar.c.compiler import run_preprocessor
from nomp.grammar.c.source import Source
from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives.lines import adopt, with_openmp_in_regions

_DEFINITION = re.compile(r"^#(?:define|undef) ([\w$]+)(.*)", re.MULTILINE)
_REPLAYED = re.compile(rf"{_DEFINITION.pattern}|{tokens.PRAGMA.pattern}", re.MULTILINE)
_POPPED = re.compile(r'pop_macro\s*\(\s*\\?"([\w$]+)')
_DYNAMIC_MACROS = ("__LINE__", "__FILE__")
_DISGUISE = "nomp_keyword_"
_SEPARATOR = "nomp_next_pragma"


def preprocess(file: str, flags: Iterable[str] = (), text: str | None = None) -> Source:
    """Read a file, or `text` standing in for it. Raises CompilerError if the preprocessor objects."""
    if text is None:
        return read_preprocessed(run_on_file(file, flags), file)
    marked = f"#line 1 {quote(file)}\n{text.removeprefix(chr(0xFEFF))}"
    output = run_on_file("-", flags, marked.encode("utf-8", "surrogateescape"))
    return read_preprocessed(output, file, {file: text})


def run_on_file(file: str, flags: Iterable[str], standard_input: bytes | None = None) -> bytes:
    return run_preprocessor(["-dD", "-D_NOMP", *flags, "-x", "c", file], standard_input).stdout


def quote(text: str) -> str:
    """A C string literal, in ASCII and free of trigraphs."""
    data = text.encode("utf-8", "surrogateescape").decode("latin-1")
    escaped = re.sub(r'["\\?]', r"\\\g<0>", data)
    return '"' + re.sub(r"[^ -~]", lambda byte: f"\\{ord(byte[0]):03o}", escaped) + '"'


def read_preprocessed(output: bytes, file: str, texts: Mapping[str, str] | None = None) -> Source:
    text = output.decode("utf-8", "surrogateescape")
    macros = {found[1]: found[2].strip() for found in _DEFINITION.finditer(text) if found[0][1] == "d"}
    macros = with_openmp_in_regions(text, macros)
    text = adopt(text, macros)
    source = Source(_DEFINITION.sub("", text), file, macros, texts)
    pragmas = list(tokens.PRAGMA.finditer(source.text))
    for pragma in pragmas:
        if len(pragma[1]) > limits.PRAGMA_LENGTH:
            span = source.span(pragma.start(), pragma.start() + 1)
            raise limits.exceeded("this pragma has more characters than", limits.PRAGMA_LENGTH, span)
    disguised = [_disguise(pragma[1]) for pragma in pragmas]
    used = [_macros_reached(line, macros) for line in disguised]
    if not any(used):
        return source
    _refuse_popped(source, pragmas, used)
    requests = []
    for pragma, line, names in zip(pragmas, disguised, used, strict=True):
        origin = source.origin(pragma.start())
        requests.append(f"#line {origin.line} {quote(origin.file)}\n{_SEPARATOR} {line if names else ''}")
    expanded = iter(_replay(text, requests))
    rewritten = _DEFINITION.sub("", tokens.PRAGMA.sub(lambda pragma: next(expanded) or pragma[0], text))
    return Source(rewritten, file, macros, texts)


def _replay(text: str, requests: list[str]) -> list[str]:
    pending = iter(requests)
    lines = [found[0] if found[1] else next(pending) for found in _REPLAYED.finditer(text)]
    script = "\n".join([*lines, ""]).encode("utf-8", "surrogateescape")
    output = run_preprocessor(["-P", "-undef", "-nostdinc", "-w", "-x", "c", "-"], script).stdout
    pieces = output.decode("utf-8", "surrogateescape").replace(_DISGUISE, "").split(_SEPARATOR)[1:]
    bodies = [piece.replace("\n", " ").strip() for piece in pieces]
    return [body and f"#pragma {body}" for body in bodies + [""] * len(requests)]


def _disguise(pragma: str) -> str:
    """Hide every word that is not part of an argument. Empty if open brackets would swallow what follows."""
    lexemes = list(tokens.LEXEME.finditer(pragma))
    words = ["", *(lexeme[0] for lexeme in lexemes), ""]
    if words[2] == "omp":  # the compiler has expanded it
        return ""
    pieces, depth, done, clause = [], 0, 0, ""
    for lexeme, before, word, after in zip(lexemes, words, words[1:], words[2:], strict=False):
        depth += (word in ("(", "[")) - (word in (")", "]"))
        if depth < 0:
            return ""
        if lexeme.lastgroup != "word":
            continue
        clause = clause if depth else word
        is_label = depth == 1 and before in ("(", ",") and after in (":", "=")
        is_keyword = not depth and (words[2] != "acc" or word in ("nomp", "acc"))
        if is_keyword or is_label or (clause == "reduce" and before == "," and word in ("min", "max")):
            pieces += [pragma[done : lexeme.start()], _DISGUISE]
            done = lexeme.start()
    return "" if depth else "".join(pieces) + pragma[done:]


def _macros_reached(text: str, macros: Mapping[str, str]) -> set[str]:
    found: set[str] = set()
    pending = [text]
    while pending:
        for word in tokens.LEXEME.finditer(pending.pop()):
            if word[0] not in found and (word[0] in macros or word[0] in _DYNAMIC_MACROS):
                found.add(word[0])
                pending.append(" " + macros.get(word[0], ""))
    return found


def _refuse_popped(source: Source, pragmas: list[re.Match[str]], used: list[set[str]]) -> None:
    """`-dD` does not report what `pop_macro` restores."""
    popped = {name for file in source.user_files() for name in _POPPED.findall("\n".join(source.lines(file)))}
    for pragma, names in zip(pragmas, used, strict=True):
        if clash := names & popped:
            raise NompError(
                "popped-macro",
                f"a pragma cannot use `{min(clash)}`, which `pop_macro` changes",
                source.span(*pragma.span()),
                "copy its value into a variable or an enum constant, and use that",
            )
