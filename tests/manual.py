"""Follow a page of the manual as its reader would."""

import doctest
import re

from support import ROOT, run

DOCS = ROOT / "docs"
# What varies from run to run: a time, a rate, a gain, and the value that a search chose.
_MEASURED = re.compile(r" +\d+\.\d+| = \d+$", re.MULTILINE)
_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [text for kind, text in _BLOCK.findall(page.read_text()) if kind == language]


def block(page, language):
    return blocks(page, language)[0]


def follow(page, folder):
    """Work through a page's code blocks in `folder`, and return the commands that ran.

    A block that starts with a comment naming a file is saved. A `diff` edits the latest C file, with `@@`
    between its parts. In a `console` block, each `$ command` must print what stands below it.
    """
    commands, program = [], None
    for language, text in _BLOCK.findall(page.read_text()):
        if named := re.match(r"(?://|#) (\w+\.\w+)\n", text):
            (folder / named[1]).write_text(text)
            program = folder / named[1] if language == "c" else program
        elif language == "diff":
            _edit(program, text)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                _check(command, shown, folder)
                commands.append(command)
    return commands


def _edit(program, diff):
    for part in diff.split("@@\n"):
        lines = part.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        assert program.read_text().count(old) == 1, old
        program.write_text(program.read_text().replace(old, new))


def _check(command, shown, folder):
    """`...` matches any text."""
    env = {"NOMP_BACKEND": "cpu", "NOMP_CACHE_DIR": folder / "cache"}
    status = int("error" in shown)
    done = run("sh", "-c", f"exec 2>&1; {command}", cwd=folder, env=env, status=status, fresh=True)
    printed = done.stdout
    if "NOMP_PROFILE=1" in command or "nomp tune" in command:
        shown, printed = (_MEASURED.sub(" MEASURED", text) for text in (shown, printed))
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"$ {command}\n{printed}"
