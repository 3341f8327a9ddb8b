"""What the host does with a variable that a kernel writes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Flag, auto
from functools import lru_cache

from pycparser import c_ast

from nomp.frontend.types.types import ArrayOf, CType, Record
from nomp.grammar.c import tokens
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import LOOPS, Directive, Node, Unparsed, children, descendants, extent
from nomp.grammar.c.unit import Unit

_PRIVATISING = re.compile(r"\b(?:private|reduction)\s*\([^()[]*\)")
_RANGE = re.compile(r"\[[^]]*")
_RETURNS_TWICE = re.compile(r"setjmp|getcontext")


class Fate(Flag):
    """How the paths through some code can end, for a value that enters it."""

    READ = auto()
    LOST = auto()
    PASSES = auto()
    BREAKS = auto()
    CONTINUES = auto()


def _access(function: Function, use: Node) -> tuple[Node, Node | None]:
    """The outermost `x.a.b` around an identifier, and that node's parent."""
    parent = function.parents.get(id(use))
    while isinstance(parent, c_ast.StructRef) and parent.type == ".":
        use, parent = parent, function.parents.get(id(parent))
    return use, parent


def gives_address(function: Function, use: Node, ctype: CType | None) -> bool:
    """Whether this use has an `&`, or ends at an array that decays to a pointer."""
    while True:
        parent = function.parents.get(id(use))
        if isinstance(parent, c_ast.StructRef) and parent.type == ".":
            path = ctype.definition.path_to(parent.field.name) if isinstance(ctype, Record) else []
            ctype = path[-1].type if path else None
        elif isinstance(parent, c_ast.ArrayRef) and parent.name is use and isinstance(ctype, ArrayOf):
            ctype = ctype.element
        else:
            op = parent.op if isinstance(parent, c_ast.UnaryOp) else ""
            return op == "&" or (isinstance(ctype, ArrayOf) and op != "sizeof")
        use = parent


def is_address_taken(
    function: Function, variable: Declaration, outside: Node | None = None, ctype: CType | None = None
) -> bool:
    """`ctype` is the variable's, and is needed if it holds arrays."""
    start, end = extent(outside) if outside else (0, 0)
    return any(
        isinstance(use, Unparsed) or gives_address(function, use, ctype)
        for use in function.uses.get(variable, ())
        if not start <= extent(use)[0] < end
    )


def may_be_mapped(unit: Unit, function: Function, variable: Declaration, ctype: CType) -> bool:
    """Whether a pragma, here or elsewhere, can have had an automatic variable's address."""
    is_named = any(
        each.word != "for" and is_named_in(unit, each, variable.name) for each in function.directives
    )
    kernels = [extent(each) for each in function.directives if each.word == "for"]
    return is_named or any(
        isinstance(use, Unparsed) or gives_address(function, use, ctype)
        for use in function.uses.get(variable, ())
        if not any(start <= extent(use)[0] < end for start, end in kernels)
    )


def may_change(function: Function, variable: Declaration) -> bool:
    accesses = (_access(function, each) for each in function.uses.get(variable, ()))
    return any(_is_stored(*each) for each in accesses) or is_address_taken(function, variable)


def _is_stored(use: Node, parent: Node | None) -> bool:
    is_stepped = isinstance(parent, c_ast.UnaryOp) and parent.op.endswith(("++", "--"))
    return is_stepped or (isinstance(parent, c_ast.Assignment) and parent.lvalue is use)


def host_may_change(function: Function, static: Node, ctype: CType) -> bool:
    """Whether another call can change a static local: it is assigned, or its address is returned."""
    variable = next(each for each in function.declared[static.name] if each.node is static)
    for use in function.uses.get(variable, ()):
        is_address, parent = gives_address(function, use, ctype), function.parents.get(id(use))
        while isinstance(parent, c_ast.StructRef | c_ast.ArrayRef) and parent.name is use:
            use, parent = parent, function.parents.get(id(parent))
        if _is_stored(use, parent):
            return True
        while isinstance(parent, c_ast.UnaryOp | c_ast.BinaryOp | c_ast.Cast | c_ast.TernaryOp):
            is_address &= getattr(parent, "op", "") != "*"
            parent = function.parents.get(id(parent))
        result = function.node.decl.type.type
        is_writable = "const" not in getattr(result.type, "quals", ())
        if is_address and isinstance(parent, c_ast.Return) and is_writable:
            return True
    return False


def is_only_in_kernels(unit: Unit, function: Function, variable: Declaration) -> bool:
    if not variable.is_automatic or any(
        is_named_in(unit, each, variable.name) for each in function.directives
    ):
        return False
    kernels = [extent(each) for each in function.directives if each.word == "for"]
    uses = function.uses.get(variable, ())
    return all(any(start <= extent(use)[0] < end for start, end in kernels) for use in uses)


def is_named_in(unit: Unit, directive: Directive, name: str) -> bool:
    """Whether a pragma's own text mentions the name, in an expression that the host evaluates."""
    text = unit.source.text[directive.start + 1 : directive.end]
    if directive.word in ("for", "region"):  # its other names are those of loops, or of what they use
        text = " ".join(_RANGE.findall(text))
    return name in (each[0] for each in tokens.LEXEME.finditer(_PRIVATISING.sub("", text)))


def returns_twice(unit: Unit, function: Function) -> bool:
    """Whether one of its calls may."""
    return bool(_RETURNS_TWICE.search(unit.text(function.node.body)))


@lru_cache(maxsize=64)
def _fates(variable: Declaration, path: tuple[str, ...]) -> dict[int, Fate]:
    """By node, and shared between a function's kernels so that each statement is looked at once."""
    return {}


def next_use(function: Function, variable: Declaration, region: Node) -> Node:
    """The first mention after a statement, or failing that the first of all."""
    uses = function.uses[variable]
    return next((use for use in uses if extent(use)[0] >= extent(region)[1]), uses[0])


class Afterwards:
    """Follows a variable, or the field at `path` in it, from the end of a statement."""

    def __init__(
        self,
        unit: Unit,
        function: Function,
        variable: Declaration,
        path: tuple[str, ...],
        ctype: CType | None = None,
    ) -> None:
        self.ctype = ctype
        self.unit, self.function, self.variable, self.path = unit, function, variable, path
        self._known = _fates(variable, path)

    def fate(self, region: Node) -> Fate:
        """READ alone means that every path reads the value; no READ, that none does."""
        if not self.variable.is_automatic or self._is_read_unseen(region):
            return Fate.READ | Fate.LOST
        return self.in_function(region)

    def in_function(self, region: Node) -> Fate:
        """The same, counting only where this function names the variable."""
        found, node = Fate.PASSES, region
        while (parent := self.function.parents.get(id(node))) and found & ~(Fate.READ | Fate.LOST):
            if isinstance(parent, LOOPS):
                found = self._then(self._as(found, Fate.CONTINUES), self._repeat(parent, from_end=True))
                found = self._as(found, Fate.BREAKS)
            elif isinstance(parent, c_ast.Switch):
                found = self._as(found, Fate.BREAKS)
            elif isinstance(parent, c_ast.Compound | c_ast.Case | c_ast.Default):
                siblings = children(parent)
                if found & Fate.PASSES:
                    found = self._then(found, self._sequence(siblings[siblings.index(node) + 1 :]))
            elif not isinstance(parent, c_ast.If | c_ast.Label | Directive):
                return Fate.READ | Fate.LOST
            node = parent
        return found

    def _is_read_unseen(self, region: Node) -> bool:
        """Through a pointer, or after a `longjmp`."""
        if is_address_taken(self.function, self.variable, region, self.ctype):
            return True
        return "volatile" in self.variable.node.quals and returns_twice(self.unit, self.function)

    @staticmethod
    def _as(fate: Fate, jump: Fate) -> Fate:
        return fate & ~jump | Fate.PASSES if fate & jump else fate

    @staticmethod
    def _then(first: Fate, second: Fate) -> Fate:
        return first & ~Fate.PASSES | second if first & Fate.PASSES else first

    def _sequence(self, nodes: Iterable[Node | None]) -> Fate:
        found = Fate.PASSES
        for node in nodes:
            if node is not None and (following := self.through(node)) is not Fate.PASSES:
                found = self._then(found, following)
                if not found & Fate.PASSES:
                    break
        return found

    def _repeat(self, loop: Node, from_end: bool) -> Fate:
        step = self._sequence([getattr(loop, "next", None)])
        test = self._sequence([loop.cond])
        once = self._then(self._then(self._as(self.through(loop.stmt), Fate.CONTINUES), step), test)
        if isinstance(loop, c_ast.DoWhile) and not from_end:
            return self._as(once, Fate.BREAKS)
        return self._then(
            self._then(step, test) if from_end else test, self._as(once, Fate.BREAKS) | Fate.PASSES
        )

    def _path_of(self, node: Node) -> tuple[str, ...] | None:
        if isinstance(node, c_ast.StructRef) and node.type == ".":
            owner = self._path_of(node.name)
            return None if owner is None else (*owner, node.field.name)
        is_mine = isinstance(node, c_ast.ID) and node.name == self.variable.name
        return () if is_mine and self._resolved(node) is self.variable else None

    def _resolved(self, name: Node) -> Declaration | None:
        scope = self.unit if self.variable.at_file_scope else self.function
        return scope.resolve(name.name, extent(name)[0])

    def through(self, node: Node) -> Fate:
        if id(node) not in self._known:
            self._known[id(node)] = self._work_out(node)
        return self._known[id(node)]

    def _work_out(self, node: Node) -> Fate:
        if (path := self._path_of(node)) is not None:
            if any(mine != theirs for mine, theirs in zip(self.path, path, strict=False)):
                return Fate.PASSES
            return Fate.READ
        match node:
            case c_ast.Assignment(op="=") if (path := self._path_of(node.lvalue)) is not None:
                return self._then(
                    self.through(node.rvalue), Fate.LOST if self.path[: len(path)] == path else Fate.PASSES
                )
            case c_ast.Decl() if node is self.variable.node:
                return Fate.LOST
            case c_ast.If() | c_ast.TernaryOp():
                return self._then(
                    self.through(node.cond), self._sequence([node.iftrue]) | self._sequence([node.iffalse])
                )
            case c_ast.BinaryOp(op="&&" | "||"):
                return self._then(self.through(node.left), self.through(node.right) | Fate.PASSES)
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                return self._then(
                    self._sequence([getattr(node, "init", None)]), self._repeat(node, from_end=False)
                )
            case c_ast.Switch():
                found = Fate.PASSES
                for case in children(node.stmt):
                    found |= self._as(self.through(case), Fate.BREAKS)
                return self._then(self.through(node.cond), found)
            case c_ast.Break():
                return Fate.BREAKS
            case c_ast.Continue():
                return Fate.CONTINUES
            case c_ast.Return():
                return self._then(self._sequence([node.expr]), Fate.LOST)
            case c_ast.Goto() | Unparsed():
                is_used = isinstance(node, c_ast.Goto) or "goto" in node.words
                return Fate.READ | Fate.LOST if is_used else Fate.PASSES
            case c_ast.UnaryOp(op="sizeof") | c_ast.TypeOf():
                lengths = (each.dim for each in descendants(node) if isinstance(each, c_ast.ArrayDecl))
                return self._sequence(lengths)
            case c_ast.Cast() if self.unit.text(node).replace(" ", "") == f"(void){self.variable.name}":
                return Fate.PASSES
            case Directive() if is_named_in(self.unit, node, self.variable.name):
                return Fate.READ | Fate.PASSES
        return self._sequence(children(node))
