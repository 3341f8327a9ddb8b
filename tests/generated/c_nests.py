"""Random loop nests of any statements, each with the code that sets up its data and shows its results.

Every subscript's interval is known, and buffers are sized afterwards to hold them all.
"""

from contextlib import contextmanager
from dataclasses import dataclass, replace

from generated.c_programs import Program, make, show, show_array
from generated.c_values import FLOATS, INTEGERS, TYPES, Expressions, Value, anything

COUNTERS = "ijk"
HISTOGRAM = "hist[0, 16]"
# The largest bound, by the depth of the nest.
LARGEST = {1: 601, 2: 37, 3: 11}


@dataclass
class Array:
    name: str
    type: str
    layout: str  # "flat", "rows" (a VLA parameter) or "cells" (structs)
    is_output: bool
    strides: list
    low: int = 0
    high: int = 0
    columns: int = 1

    def touch(self, index):
        self.low, self.high = min(self.low, index.low), max(self.high, index.high)


def as_signed(counter):
    return replace(counter, text=f"(int){counter}", type="int") if "unsigned" in counter.type else counter


def linear(terms, constant=0):
    """The sum of (factor, value) terms, where a factor is a number or a Value."""
    texts, low, high = [], constant, constant
    for factor, value in terms:
        if isinstance(factor, int):
            factor = Value(str(factor), "int", factor, factor)
        texts.append(value.text if factor.text == "1" else f"{value} * {factor}")
        ends = [p * q for p in (factor.low, factor.high) for q in (value.low, value.high)]
        low, high = low + min(ends), high + max(ends)
    text = " + ".join(texts + [str(constant)] * bool(constant or not texts)).replace("+ -", "- ")
    return Value(text, "long", low, high)


class NestWriter(Expressions):
    refusal = ""

    def __init__(self, random, plain=False):
        """A `plain` nest keeps to what schedules accept, so that random recipes are not all refused."""
        super().__init__(random)
        self.plain = plain
        self.depth = self.pick(2, 1, 2, 3)
        self.largest = LARGEST[self.depth]
        self.tangled = self.one_in(3)
        self.sizes = [Value(name, "int", 0, self.largest) for name in "nmp"]
        self.arrays = [self.array(name, name in "ab") for name in "abxy"]
        self.counters, self.scalars, self.assignable, self.tables = [], [], [], []
        self.loop_names, self.reductions, self.lines = [], {}, []
        self.atomic_type = self.pick("int", "double", "unsigned", "float", "long")
        self.serial = 0

    def array(self, name, is_output):
        layout = self.pick("flat", "flat", "flat", "flat", "rows", "cells")
        type = "struct cell" if layout == "cells" else self.pick(*TYPES)
        padded = Value("ld", "int", 0, self.largest + 3)
        return Array(name, type, layout, is_output, [self.pick(size, padded, 40) for size in self.sizes])

    def fresh(self, stem):
        self.serial += 1
        return f"{stem}{self.serial}"

    # Array elements

    def dense_index(self, array, counters, shift=0):
        """Row-major over the counters, so that iterations usually get elements of their own."""
        *outer, last = map(as_signed, counters) if any(each.low < 0 for each in counters) else counters
        if not outer:
            return linear([(1, last)], shift)
        rows = self.dense_index(array, outer)
        rows = replace(rows, text=f"({rows})") if outer[1:] else rows
        return linear([(array.strides[len(outer)], rows), (1, last)], shift)

    def index(self, array):
        signed = [as_signed(counter) for counter in self.counters]
        form = self.pick("dense", "dense", "shifted", "one", "one", "affine", "mirror", "halved", "data")
        if form == "dense":
            return self.dense_index(array, self.counters)
        if form == "shifted":
            return self.dense_index(array, self.pick(signed, signed[::-1]), self.pick(1, -1, 2, -3))
        counter = self.pick(*signed)
        if form == "one":
            return linear([(1, counter)], self.pick(0, 0, 1, -1))
        if form == "affine":
            return linear([(self.pick(1, 2, 0, -1, 3), each) for each in signed], self.pick(0, 1, -2))
        if form == "mirror":
            return linear([(1, self.sizes[0]), (-1, counter)], -1)
        if form == "halved":
            return Value(
                f"{counter} {self.pick('/ 2', '% 4', '>> 1')}", "int", min(counter.low, -3), 3 + counter.high
            )
        return Value(f"at[{counter} & 63]", "int", 0, 15)

    def element(self, array, own=False):
        """`own` asks for the element that belongs to this iteration."""
        if array.layout == "rows":
            usable = [each for each in self.counters if each.low >= 0] or [Value("0", "int")]
            picked = (usable[0], usable[-1]) if own else (self.pick(*usable), self.pick(*usable))
            row, column = (linear([(1, each)], 0 if own else self.pick(0, 0, 1, 2)) for each in picked)
            array.touch(row)
            array.columns = max(array.columns, column.high + 1)
            text = f"{array.name}[{row}][{column}]"
        else:
            index = self.dense_index(array, self.counters) if own else self.index(array)
            array.touch(index)
            text = f"{array.name}[{index}]"
        found = anything(text, array.type)
        if array.layout == "cells":
            member, type = self.pick(
                (".k", "int"), (".v[1]", "double"), (f".v[{self.counters[0]} & 1]", "double")
            )
            found = anything(text + member, type)
        return found

    def leaf(self, floating):
        if self.one_in(3):
            fixed = [anything("alpha", "double"), anything("seed", "unsigned"), *self.sizes]
            found = self.pick(*self.counters, *self.scalars, *self.scalars, *fixed)
        elif self.tables and self.one_in(3):
            name, type = self.pick(*self.tables)
            found = anything(f"{name}[{self.pick(*self.counters)} & 3]", type)
        else:
            fitting = [a for a in self.arrays if a.layout == "cells" or (a.type in FLOATS) == floating]
            if not fitting:
                return None
            array = self.pick(*fitting)
            found = self.element(array, own=array.is_output and not self.tangled)
        return found if (found.type in FLOATS) == floating else None

    # Statements

    def emit(self, line):
        self.lines.append(line)

    @contextmanager
    def block(self, heading, closing="}"):
        kept = [list(each) for each in (self.counters, self.scalars, self.assignable, self.tables)]
        self.emit(f"{heading} {{")
        start = len(self.lines)
        yield
        self.lines[start:] = ["  " + line for line in self.lines[start:]]
        self.emit(closing)
        self.counters, self.scalars, self.assignable, self.tables = kept

    def heading(self, name, level):
        type = self.pick("int", "int", "int", "long", "unsigned", "unsigned long", "short")
        size, top = self.sizes[level], self.largest
        forms = ["plain"] * 4 + ["inset", "fixed", "inclusive"] + ["triangle", "band"] * (level > 0)
        form = self.pick(*forms, *([] if self.plain else ["down", "stride", "negative", "data"]))
        outer = f"(int){self.counters[-1]}" if self.counters else "0"
        low, high = (self.counters[-1].low, self.counters[-1].high) if self.counters else (0, 0)
        if form not in ("plain", "fixed", "inclusive", "stride"):
            type = self.pick("int", "long")
        text, low, high = {
            "plain": (f"0; # < {size}; #++", 0, top),
            "inset": (f"1; # < {size} - 1; ++#", 1, top),
            "fixed": (f"0; # < {self.pick(4, 1, 7, 9)}; #++", 0, 9),
            "inclusive": (f"0; # <= {size}; # += 1", 0, top),
            "triangle": (f"0; # < {outer}; #++", 0, max(high, 0)),
            "band": (f"{outer}; # < {outer} + 3 && # < {size}; #++", low, high + 3),
            "down": (f"{size} - 1; # >= 0; #{self.pick('--', ' -= 2')}", 0, top),
            "stride": (f"{self.pick(0, 1)}; # < {size}; # += {self.pick(2, 3)}", 0, top),
            "negative": (f"-2; # != {size}; #++", -2, top),
            "data": (f"at[{outer} & 63] / 4; # < at[({outer} + 1) & 63]; #++", 0, 15),
        }[form]
        return f"for ({type} # = {text})".replace("#", name), Value(name, type, low, high)

    def loop(self):
        level = len(self.counters)
        name = COUNTERS[level]
        heading, counter = self.heading(name, level)
        self.loop_names.append(name)
        with self.block(heading):
            self.counters.append(counter)
            if level + 1 == self.depth:
                self.statements(self.pick(0, 1, 2, 3))
                self.store()
            elif self.pick(True, True, False):
                self.loop()
            else:
                self.declare()
                self.statements(self.pick(0, 1))
                for _ in range(self.pick(1, 1, 2)):
                    self.loop()
                self.store()

    def statements(self, count, nesting=2):
        simple = [self.store, self.store, self.declare, self.accumulate, self.reduce, self.atomic]
        for _ in range(count):
            if nesting and self.one_in(3):
                others = [] if self.plain else [self.repeat, self.switch, self.jump, self.swap]
                self.pick(self.branch, self.branch, self.table, *others)(nesting - 1)
            else:
                self.pick(*simple)()

    def assign(self, target):
        safe = ["+=", "-="] if target.type in FLOATS else ["^=", "|=", "&="]
        safe += ["+=", "-=", "*="] * (target.type in ("unsigned long",))
        op = self.pick("=", "=", "=", *safe)
        if target.type in INTEGERS and INTEGERS[target.type][1] < 2**16 and self.one_in(4):
            self.emit(f"{target} += {self.small()};")
        else:
            self.emit(f"{target} {op} {self.of_type(target.type, self.pick(2, 1, 3))};")

    def store(self):
        self.assign(self.element(self.pick(*self.arrays[:2]), own=not (self.tangled and self.one_in(2))))

    def declare(self):
        type, name = self.pick(*TYPES), self.fresh("t")
        self.emit(f"{type} {name} = {self.of_type(type)};")
        self.scalars.append(anything(name, type))
        self.assignable.append(anything(name, type))

    def accumulate(self):
        self.assign(self.pick(*self.assignable)) if self.assignable else self.declare()

    def reduce(self):
        name, op, statement = self.pick(
            ("sum", "+", lambda: f"sum += {self.exact()};"),
            ("count", "+", lambda: f"count = count + {self.small()};"),
            ("most", "max", lambda: f"most = fmax(most, {self.exact()});"),
            ("least", "min", lambda: f"{{ int v = {self.integer()}; if (v < least) least = v; }}"),
            ("mask", "^", lambda: f"mask ^= {self.integer()};"),
            ("product", "*", lambda: f"product *= (unsigned){self.integer()} | 1;"),
            ("all", "&&", lambda: f"all = all && {self.condition(0)};"),
            (HISTOGRAM, "+", lambda: f"hist[{self.integer(1)} & 15]++;"),
        )
        self.reductions[name] = op
        self.emit(statement())

    def atomic(self):
        value = self.exact() if self.atomic_type in FLOATS else self.small()
        self.emit("#pragma nomp atomic")
        self.emit(f"bins[{self.integer(1)} & 15] {self.pick('+=', '-=')} {value};")

    def branch(self, nesting):
        counter = self.pick(*self.counters)
        test = self.pick(self.condition(), f"({counter} > 0)", f"({counter} + 1 < {self.pick(*self.sizes)})")
        with self.block(f"if {test}"):
            self.statements(self.pick(1, 2), nesting)
        if self.one_in(2):
            with self.block("else"):
                self.statements(1, nesting)

    def table(self, _):
        type, name = self.pick(*TYPES), self.fresh("w")
        self.emit(f"{type} {name}[4] = {{1, {self.of_type(type, 1)}}};")
        with self.block(f"for (int q = {self.pick(0, 2)}; q < 4; q++)"):
            self.scalars.append(Value("q", "int", 0, 3))
            self.assign(anything(f"{name}[q]", type))
        self.tables.append((name, type))
        self.scalars.append(anything(f"{name}[3]", type))

    def repeat(self, nesting):
        name = self.fresh("left")
        self.emit(f"int {name} = {self.integer(1)} & 3;")
        with self.block(*self.pick((f"while ({name}-- > 0)", "}"), ("do", f"}} while (--{name} > 0);"))):
            self.statements(self.pick(1, 2), nesting)

    def switch(self, nesting):
        with self.block(f"switch ({self.small()})"):
            for label in self.pick(("case 0", "case 1", "default"), ("case 2", "default", "case -1")):
                with self.block(f"{label}:", self.pick("} break;", "}")):
                    self.statements(1, nesting)

    def jump(self, _):
        self.emit(
            f"if {self.condition(0)} {self.pick('continue', 'break' if self.counters[1:] else 'continue')};"
        )

    def swap(self, _):
        first, second = self.fresh("t"), self.fresh("t")
        self.emit(f"int {first} = {self.integer(1)}, {second} = {self.integer(1)};")
        self.emit(f"order(&{first}, &{second});")
        self.scalars += [anything(first, "int"), anything(second, "int")]

    # The functions around the nest

    def buffers(self):
        """Each array's buffer and its offset there. Two flat arrays of one type may share a buffer."""
        places = {array.name: (array, -array.low) for array in self.arrays}
        lengths = {array.name: (array.high - array.low + 1) * array.columns for array in self.arrays}
        for other in self.arrays[1:]:
            first = self.arrays[0]
            if first.type == other.type and "rows" not in (first.layout, other.layout) and self.one_in(2):
                shift = self.pick(0, 0, 1, -2, first.high - other.low + 1)
                start = places[first.name][1] + shift
                if start + other.low >= 0:
                    places[other.name] = (first, start)
                    lengths[first.name] = max(lengths[first.name], start + other.high + 1)
                    del lengths[other.name]
        return places, lengths

    def schedule(self, loops, arrays):
        """A recipe's text, and the clause that applies it."""
        return "", ""

    def program(self):
        if self.one_in(3):
            self.arrays[2].type, self.arrays[2].layout = self.arrays[0].type, self.arrays[0].layout
        self.loop()
        clauses = [f'reduce({name}, "{op}")' for name, op in self.reductions.items()]
        clauses += [f"jit({self.pick('n', 'm', 'ld')})"] if self.one_in(8) and not self.plain else []
        clauses = [each for each in clauses if "jit" not in each or f" {each[4:-1]};" in "".join(self.lines)]
        used = [a.name for a in self.arrays if any(f"{a.name}[" in line for line in self.lines)]
        recipe, clause = self.schedule(list(dict.fromkeys(self.loop_names)), used)
        places, lengths = self.buffers()
        types = {array.name: array.type for array in self.arrays} | {"at": "int", "bins": self.atomic_type}
        lengths |= {"at": 64, "bins": 16}
        parameters, arguments = [], []
        for array in self.arrays:
            owner, offset = places[array.name]
            qualified = array.type if array.is_output else f"const {array.type}"
            if array.layout == "rows":
                parameters += [
                    f"int {array.name}_columns",
                    f"{qualified} {array.name}[][{array.name}_columns]",
                ]
                arguments += [str(array.columns), f"(void *){array.name}"]
            else:
                parameters.append(f"{qualified} *{array.name}")
                arguments.append(f"{owner.name} + {offset}")
        ranges = ", ".join(f"{name}[0, {length}]" for name, length in lengths.items())
        extents = (self.largest, self.largest - 1, self.largest // 2, 8, 5, 2, 1, 0)
        runs = [[self.pick(*extents[:count]) for _ in "nmp"] for count in (4, 8)]
        calls = [f"{n}, {m}, {p}, {max(m, p) + self.pick(0, 3)}" for n, m, p in runs]
        lines = [
            f"static void kernel_@(int n, int m, int p, int ld, double alpha, unsigned seed, const int *at, "
            f"{self.atomic_type} *bins, {', '.join(parameters)}) {{",
            "  double sum = 0.5, most = -3; long count = 2; int least = 9, all = 1, hist[16] = {1};",
            "  unsigned mask = 5, product = 3;",
            f'#pragma nomp for name("kernel_@") {" ".join(clauses)} {clause}',
            *("  " + line for line in self.lines),
            *(f"  {show('double', name)}" for name in ("sum", "most") if name in self.reductions),
            *(
                f"  {show('long', name)}"
                for name in self.reductions
                if name not in ("sum", "most", HISTOGRAM)
            ),
            *[f"  {show_array('int', 'hist', 16)}"] * (HISTOGRAM in self.reductions),
            "}",
            "static void program_@(void) {",
            *(f"  {make(types[name], name, length)}" for name, length in lengths.items()),
            "  for (int q = 0; q < 64; q++) at[q] &= 15;",
            f"#pragma nomp update(to: {ranges})",
            *(f"  kernel_@({sizes}, 1.25, 77u, at, bins, {', '.join(arguments)});" for sizes in calls),
            f"#pragma nomp update(from: {ranges})",
            f"#pragma nomp update(free: {ranges})",
            *(f"  {show_array(types[name], name, length)}" for name, length in lengths.items()),
            "}",
        ]
        return Program("\n".join(lines) + "\n", recipe, self.refusal)
