"""What every family of generated programs shares: the record of a program, and a writer of its C text."""

from contextlib import contextmanager
from dataclasses import dataclass

from generated.c_values import FLOATS, INTEGERS, Expressions

RECIPE_REFUSAL = r"random\.nomp:\d+"


@dataclass(frozen=True)
class Program:
    """C that defines `program_@`, where `@` stands for the program's number in its file.

    `refusal` is a pattern for the error that nomp may give. Without one, the program must run.
    """

    code: str
    recipe: str = ""
    refusal: str = ""


def constant(value, type):
    """A C constant of an integer type. The least `long` has no literal of its own."""
    if value == INTEGERS["long"][0]:
        return "LONG_MIN"
    return f"({type}){value}{'UL' if value >= 2**63 else 'L'}"


def kind_of(type):
    """How harness.h fills and hashes elements of a type."""
    special = {"_Bool": "BOOLEAN", "struct cell": "CELL"}
    return "REAL" if type in FLOATS else special.get(type, "INTEGER")


def make(type, name, length):
    """Declare a heap array of numbers from -100 to 155."""
    return f"{type} *{name} = make({length}, sizeof({type}), {kind_of(type)});"


def show_array(type, name, length):
    return f'show_array("{name}", {name}, {length}, sizeof({type}), {kind_of(type)});'


def show(type, text):
    return f'show_{"real" if type in FLOATS else "integer"}("{text}", {text});'


def annotation(loops, arrays, steps):
    """A recipe's text, and the clause that applies it."""
    parameters = [f"{name}: loop" for name in loops] + [f"{name}: array" for name in arrays]
    body = "".join(f"  {step}\n" for step in steps)
    recipe = f"annotation schedule_@({', '.join(parameters)}) {{\n{body}}}\n"
    return recipe, f"random.schedule_@({', '.join([*loops, *arrays])})"


class Writer(Expressions):
    """A subclass supplies `write()`, which emits the lines. Expressions draw their leaves from `scope`."""

    def __init__(self, random):
        super().__init__(random)
        self.lines, self.scope, self.depth = [], [], 0
        self.recipe = self.refusal = ""

    def program(self):
        self.write()
        return Program("\n".join(self.lines) + "\n", self.recipe, self.refusal)

    def some(self, choices, *counts):
        return self.random.sample(list(choices), min(self.pick(*counts), len(choices)))

    def leaf(self, floating):
        fitting = [value for value in self.scope if (value.type in FLOATS) == floating]
        return self.pick(*fitting) if fitting else None

    def emit(self, *lines):
        self.lines += [line if line.startswith("#") else "  " * self.depth + line for line in lines if line]

    @contextmanager
    def block(self, heading, *values):
        """A braced statement, with `values` in scope inside it."""
        kept = self.scope
        self.emit(f"{heading} {{".lstrip())
        self.scope, self.depth = [*kept, *values], self.depth + 1
        yield
        self.scope, self.depth = kept, self.depth - 1
        self.emit("}")

    def kernel(self, *clauses):
        self.emit(" ".join(['#pragma nomp for name("kernel_@")', *filter(None, clauses)]))

    @contextmanager
    def main(self, *setup, **arrays):
        """The entry point. Each array, given as (type, length), is made, mapped, and shown at the end."""
        ranges = ", ".join(f"{name}[0, {length}]" for name, (_, length) in arrays.items())
        with self.block("static void program_@(void)"):
            self.emit(*(make(type, name, length) for name, (type, length) in arrays.items()), *setup)
            self.emit(f"#pragma nomp update(to: {ranges})")
            yield
            self.emit(f"#pragma nomp update(from: {ranges})", f"#pragma nomp update(free: {ranges})")
            self.emit(*(show_array(type, name, length) for name, (type, length) in arrays.items()))
