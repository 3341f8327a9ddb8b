"""Imperfect, triangular and skewed nests, for the scheduler to put in another order.

Values are unsigned and are mixed so that no two updates commute: any instance out of its turn shows. Each
kernel runs at several sizes, which tests the guards of its variants, and sometimes on rows that overlap.
"""

from contextlib import ExitStack

from generated.c_programs import Writer, annotation

SIDE = 160
LONGEST = 10


class Ordered(Writer):
    """A subclass supplies `nest()`, and the `sizes` that make its transformations apply."""

    type, sizes, blocks = "unsigned", (1, 2, 5, 9, 12, 17), (2, 3, 4)

    def element(self, array, row, column):
        if self.layout == "rows":
            return f"{array}[{row}][{column}]"
        return f"{array}[({row}) * {self.layout} + {column}]"

    def loop(self, counter, start, stop, *, may_reverse=True):
        if may_reverse and self.one_in(6):
            return f"for (int {counter} = {stop} - 1; {counter} >= {start}; {counter}--)"
        return f"for ({self.pick('int', 'int', 'long')} {counter} = {start}; {counter} < {stop}; {counter}++)"

    def clause(self):
        if self.one_in(4):
            return ""
        step = f"normalize(always=true, block={self.pick(*self.blocks)}, tile={self.pick(0, 2, 4, 8)})"
        self.recipe, clause = annotation((), (), [step, *self.steps])
        return clause

    def write(self):
        self.fills = f"draw() & {self.pick(3, 7, 7, 15)}"
        self.layout = self.pick("ld", "ld", str(SIDE), "rows")
        shape = "(*{})[ld]" if self.layout == "rows" else "*{}"
        matrices = ", ".join(f"{self.type} {shape.format(name)}" for name in "abc")
        vectors = f"{self.type} *x, {self.type} *y, const int *fill"
        with self.block(f"static void kernel_@(int n, int m, int ld, {matrices}, {vectors})"):
            self.kernel()
            pragma, self.steps = len(self.lines) - 1, []
            self.nest()
            self.lines[pragma] += f" {self.clause()}"
        arrays = dict.fromkeys("abc", (self.type, SIDE * SIDE)) | dict.fromkeys("xy", (self.type, 4 * SIDE))
        fills = f"for (int q = 0; q < {SIDE}; q++) fill[q] = {self.fills};"
        with self.main(fills, fill=("int", SIDE), **arrays):
            for _ in range(self.pick(1, 2, 3)):
                n = self.pick(*self.sizes)
                m = self.pick(n, n, *self.sizes)
                ld = SIDE if self.layout == "rows" or not self.one_in(6) else self.pick(3, 8, n)
                second = "a" if self.type == "unsigned" and self.one_in(12) else "b"
                self.emit(f"kernel_@({n}, {m}, {ld}, (void *)a, (void *){second}, (void *)c, x, y, fill);")


class AnyShape(Ordered):
    """Random statements in random loops, with scalars and scratch arrays between them."""

    def subscript(self, counters):
        if not counters or self.one_in(12):
            return self.pick("0", "1", "n - 1")
        first, second = self.pick(*counters), self.pick(*counters)
        plain = [first] * 8 + [f"{first} + 1", f"{first} + 2"] * 2
        return self.pick(*plain, f"{first} + {second}", f"n + m + 16 - {first}", f"2 * {first}")

    def place(self, counters, arrays="aabcxy"):
        array = self.pick(*arrays)
        if array in "xy":
            return f"{array}[{self.subscript(counters)}]"
        return self.element(array, self.subscript(counters), self.subscript(counters))

    def value(self, counters, scalars):
        terms = [self.place(counters, "abbcxy") for _ in range(self.pick(1, 2, 2))]
        terms += self.some(scalars, 0, 1, 1) + self.some(counters, 0, 0, 0, 1)
        return f" {self.pick('+', '*', '^')} ".join(terms)

    def assignment(self, counters, scalars):
        target = self.pick(*scalars) if scalars and self.one_in(2) else self.place(counters)
        guard = ""
        if counters and self.one_in(6):
            a, b = self.pick(*counters), self.pick(*counters, "m")
            tests = (f"{a} < {b}", f"{a} != {b}", f"{a} + {b} >= 3", f"{a} % 2", f"fill[{a}] > 2")
            guard = f"if ({self.pick(*tests)}) "
        self.emit(f"{guard}{target} = {self.pick('', f'{target} * 3 + ')}({self.value(counters, scalars)});")

    def scratch(self, counters, scalars):
        """An array that one loop fills and another reads. It may be declared here, or come from outside."""
        array, (p, q) = (
            self.pick("y", "y", f"own{len(self.lines)}"),
            (f"{name}{len(self.lines)}" for name in "pq"),
        )
        self.emit(f"unsigned {array}[{self.pick(SIDE, 'm + 4')}];" * (array != "y"))
        size = self.pick("m", "m", "4")
        stop = self.pick(size, size, size, "n") if array == "y" else size
        value = f"{self.place([*counters, p], 'bc')} + {self.pick('1', *scalars)}"
        self.emit(f"{self.loop(p, 0, stop)} {array}[{p}] = {value};")
        target = self.place([*counters, q], "aax")
        self.emit(
            f"{self.loop(q, 0, size)} {target} = {target} * 3 + {array}[{self.pick(q, f'{size} - 1 - {q}')}];"
        )

    def inner_loop(self, counters, scalars):
        counter = "ijkl"[len(counters)]
        start = self.pick("0", "0", "0", "1", *counters, *(f"{each} + 1" for each in counters))
        stop = self.pick("n", "n", "m", "m", "n - 1", "11", *(counters if start in "01" else ()))
        with ExitStack() as stack:
            if self.one_in(8):
                width = self.pick(4, 16)
                stack.enter_context(
                    self.block(f"for (int t{counter} = 0; t{counter} < {stop}; t{counter} += {width})")
                )
                start, stop = (
                    f"t{counter}",
                    f"(t{counter} + {width} < {stop} ? t{counter} + {width} : {stop})",
                )
            stack.enter_context(self.block(self.loop(counter, start, stop)))
            self.body([*counters, counter], scalars)

    def body(self, counters, scalars):
        for _ in range(self.pick(1, 1, 2, 3) if counters[2:] else self.pick(1, 2, 2, 3)):
            kind = self.pick("loop", "loop", "loop", "assign", "assign", "scalar", "scratch")
            kind = kind if len(self.lines) < LONGEST else "assign"
            if kind == "loop" and len(counters) < 3 and self.depth < 6:
                self.inner_loop(counters, scalars)
            elif kind == "scalar":
                name = f"s{len(self.lines)}"
                home = self.place(counters)
                self.emit(f"unsigned {name} = {self.pick(home, self.value(counters, scalars))};")
                scalars = [*scalars, name]
                if len(counters) < 3:
                    self.inner_loop(counters, scalars)
                self.emit(self.pick(f"{self.place(counters)} ^= {name};", f"{home} = {name};"))
            elif kind == "scratch" and len(counters) < 3 and self.one_in(2):
                self.scratch(counters, scalars)
            else:
                self.assignment(counters, scalars)

    def nest(self):
        shape = self.pick(*["any"] * 5, "scratch", "flat")
        if shape == "any":
            self.inner_loop([], [])
            return
        if shape == "scratch":
            counters = ["i", "j"][: self.pick(1, 2)]
            with self.block(
                " ".join(self.loop(each, self.pick(0, 1), self.pick("n", "m")) for each in counters)
            ):
                self.scratch(counters, [])
                if self.one_in(2):
                    self.body(counters, [])
            return
        with self.block(
            f"for ({self.pick('int', 'unsigned')} at = 0; at < n * m + {self.pick(0, 0, 0, 1)}; at++)"
        ):
            self.emit(f"const int i = at / m, j = {self.pick('at % m', 'at - i * m')};")
            self.body(["i", "j"], [])


class Solvers(Ordered):
    """The shapes of factorisations, solves and wavefronts, in random orders and with random slips."""

    sizes, blocks = (3, 9, 14, 21, 70, 75), (2, 4, 4, 16)

    def at(self, array, row, column):
        row, column = (f"{each} + 1" if self.one_in(25) else each for each in (row, column))
        return self.element(array, *((column, row) if self.is_transposed else (row, column)))

    def update(self, target, *operands):
        self.emit(f"{target} = {target} * 3 + {' * '.join(operands)};")

    def elimination(self):
        at, is_symmetric = self.at, self.one_in(3)
        with self.block(self.loop("k", 0, "n", may_reverse=False)), self.block(self.loop("i", "k + 1", "n")):
            self.emit(
                f"unsigned factor = {at('a', 'i', 'k')} ^ {at('a', 'k', 'k')};",
                f"{at('a', 'i', 'k')} = factor;",
            )
            with self.block(self.loop("j", "k + 1", "i + 1" if is_symmetric else self.pick("n", "m"))):
                other = at("a", "j", "k") if is_symmetric else at("a", "k", "j")
                self.update(at("a", "i", "j"), self.pick("factor", at("a", "i", "k")), other)

    def by_rows(self):
        at, is_held = self.at, self.one_in(2)
        with self.block(self.loop("i", 0, "n", may_reverse=False)):
            for start, stop, depth in self.pick([(0, "i", "j"), ("i", "n", "i")], [(0, "i + 1", "j")]):
                with self.block(self.loop("j", start, stop, may_reverse=False)):
                    total = "sum" if is_held else at("a", "i", "j")
                    self.emit(f"unsigned sum = {at('a', 'i', 'j')};" * is_held)
                    with self.block(self.loop("k", 0, depth)):
                        self.update(total, at("a", "i", "k"), self.pick(at("a", "k", "j"), at("a", "j", "k")))
                    self.emit(f"{at('a', 'i', 'j')} = {total} ^ {at('a', depth, depth)};")

    def substitution(self):
        at, loops = self.at, [self.loop("j", 0, self.pick("m", "m", "1")), self.loop("i", 0, "n")]
        with self.block(" ".join(self.some(loops, 2))):
            with self.block(self.loop("k", *self.pick((0, "i"), ("i + 1", "n")))):
                self.update(at("a", "i", "j"), at("b", "i", "k"), at("a", "k", "j"))
            self.emit(f"{at('a', 'i', 'j')} ^= {at('b', 'i', 'i')};")

    def closure(self):
        loops = [self.loop(counter, 0, "n") for counter in "kij"]
        with self.block(" ".join(self.some(loops, 3) if self.one_in(4) else loops)):
            self.update(self.at("a", "i", "j"), self.at("a", "i", "k"), self.at("a", "k", "j"))

    def sweeps(self):
        shifts = [(f"i + {y}", f"j + {x}") for y in (0, 1, 2) for x in (0, 1, 2, 3)]
        loops = [self.loop("t", 0, self.pick("m", "3", "12"))] * self.pick(0, 1)
        with self.block(
            " ".join([*loops, self.loop("i", 0, "n"), self.loop("j", self.pick(0, 0, "i"), "m")])
        ):
            for _ in range(self.pick(1, 1, 2)):
                near = " ^ ".join(self.at(self.pick(*"aaab"), *shift) for shift in self.some(shifts, 2, 3, 5))
                self.update(self.at(self.pick(*"aaab"), "i + 1", "j + 1"), f"({near})")

    def intervals(self):
        at = self.at
        with self.block("for (int i = n - 1; i >= 0; i--) for (int j = i + 1; j < n; j++)"):
            self.update(at("a", "i", "j"), at("a", "i + 1", "j - 1"))
            with self.block(self.loop("k", "i", "j")):
                self.update(at("a", "i", "j"), at("a", "i", "k"), at("a", "k + 1", "j"))

    def bins(self):
        width = self.pick(8, 8, "ld", "m")
        with self.block(self.loop("i", 0, "n")):
            self.emit(f"const int count = fill[i] + {self.pick(0, 0, 1)};")
            heading, slot = self.pick(
                ("for (int k = 0; k < count; k++)", "k"),
                ("for (int k = 1; k <= fill[i]; k++)", "k - 1"),
                (f"for (int k = 0; k < 12; k++) if ({self.pick('k < count', 'fill[i] >= k')})", "k"),
            )
            with self.block(f"{self.pick('', '', 'if (i % 3) ')}{heading}"):
                self.update(f"((unsigned *)a)[i * {width} + {slot}]", "x[k]", "i")

    def rows(self):
        """`fill` rises in some programs, and not in others."""
        self.fills = self.pick(self.fills, "q * 3 + (draw() & 3)", "q * 3 + (draw() & 3)")
        along, entry = (
            "for (int k = fill[i]; k < fill[i + 1]; k++)",
            f"x[k{self.pick('', '', '', ' + 1', ' + i')}]",
        )
        with self.block(self.loop("i", 0, "n")):
            self.emit("unsigned sum = y[i];", f"{along} sum = sum * 3 + x[k];")
            self.emit(
                f"{along} {entry} = {entry} * 3 + sum;", self.pick("", "y[i] = sum;", "y[i + 1] = sum;")
            )

    def until_settled(self):
        heading = self.pick(
            "for (int t = 0; t < m; t++)",
            "for (int t = 0; x[0] % 5 && t < 9; t++)",
            "for (int t = 0; t < fill[1]; t++)",
        )
        with self.block(heading):
            self.emit("unsigned changed = 0, most = 0;")
            with self.block(f"{self.loop('i', 0, 'n')} {self.loop('j', 0, 'm')}"):
                self.update(self.at("a", "i", "j"), self.at("b", "i", "j"), "t")
                self.emit(
                    self.pick(f"if ({self.at('a', 'i', 'j')} % 97 == 1) changed = 1;", "changed += i < t;")
                )
                self.emit(f"if ({self.at('a', 'i', 'j')} > most) most = {self.at('a', 'i', 'j')};")
            self.emit("x[0] += most + changed;", f"if (most % 3 == 0) {self.pick('break', 'continue')};")
            self.emit(f"{self.loop('i', 0, 'n')} y[i] = y[i] * 3 + x[0];")
        self.steps.append("steer(always=true)")

    def nest(self):
        self.is_transposed = self.one_in(4)
        shapes = (self.elimination, self.by_rows, self.substitution, self.closure, self.sweeps, self.sweeps)
        self.pick(*shapes, self.intervals, self.bins, self.rows, self.until_settled)()


class ByHand(Ordered):
    """Inner loops that are unrolled, count flat subscripts or are skipped, some with a slip."""

    sizes = (1, 3, 8, 33, 70, 101)

    def update(self, inner):
        """The innermost counter is `inner`, or a little off it."""
        at = {"i": "i", "j": "j", "k": "k", self.innermost: f"({inner}{' + 1' * self.one_in(20)})"}
        c, a, b = (self.element(array, at[row], at[column]) for array, row, column in self.operands)
        return f"{c} = {c} * 3 + {a} * {b};"

    def unrolled(self, q, stop):
        copies = self.pick(2, 3, 4)
        body = " ".join(self.update(f"{q} + {copy}") for copy in range(copies))
        if self.one_in(3):
            rest = f"{stop} % {copies}"
            self.emit(f"for (int {q} = 0; {q} < {self.pick(rest, rest, rest, 1)}; {q}++) {self.update(q)}")
            self.emit(f"for (int {q} = {rest}; {q} < {stop}; {q} += {copies}) {{ {body} }}")
            return
        self.emit(f"int {q} = {self.pick(0, 0, 1, 5)};")
        self.emit(f"for (; {q} + {copies - 1} < {stop}; {q} += {copies + self.one_in(10)}) {{ {body} }}")
        first = self.pick("", "", "", f"{q}++", f"{q} = {stop} / {copies} * {copies}")
        self.emit(f"for ({first}; {q} < {self.pick(stop, stop, stop, 'n')}; {q}++) {self.update(q)}")

    def flat(self, q, stop, outer):
        row = f"{outer} * {self.pick('m', 'ld')}"
        with self.block(f"for (int at = {row}; at < {row} + {self.pick(stop, stop, outer)}; at++)"):
            self.emit(f"const int {q} = at - {row};", self.update(q))
            self.emit(self.pick("", "((unsigned *)b)[at] += 5;", "x[i] += ((unsigned *)a)[at];"))

    def nest(self):
        *outer, self.innermost = self.some(list("ijk"), 3)
        self.operands = [("c", "i", "j"), ("a", "i", "k"), (self.pick(*"bbbc"), "k", "j")]
        q, stop = self.innermost, self.pick("n", "m")
        skip = self.pick("", f"if ({self.element(self.pick(*'aac'), *outer)} & 1)", f"if (fill[{outer[1]}])")
        with self.block(" ".join([*(self.loop(each, 0, self.pick("n", "m")) for each in outer), skip])):
            if self.one_in(4):
                self.emit(f"{self.loop(q, 0, stop)} {self.update(q)}")
            elif self.one_in(3):
                self.flat(q, stop, self.pick(*outer))
            else:
                self.unrolled(q, stop)


class Sums(Ordered):
    """Products and passes over a matrix, large enough for their classes' recipes. The sums are exact."""

    sizes, blocks = (33, 64, 70, 100, 131, 150), (8, 32)

    def clause(self):
        return super().clause() if self.one_in(4) else ""

    def operand(self, array, row, column):
        return self.element(array, *self.pick((row, column), (row, column), (column, row)))

    def product(self):
        left, right = self.operand("a", "i", "k"), self.operand(self.pick("a", "b", "b"), "k", "j")
        term = self.pick(f"{left} * {right}", f"2 * {left} * {right}", f"({left} - x[i]) * {right} + y[k]")
        term += self.pick("", "", f" - {self.operand('b', 'i', 'k')} * {self.operand('a', 'k + 1', 'j')}")
        target = self.operand("c", "i", "j")
        across = self.pick((0, "m"), (0, "m"), (0, "i + 1"), ("i", "n"))
        depth = self.pick((0, "n"), (0, "m"), (0, "m"), (0, "i"), ("i + 1", "n"), ("j", "n"), ("j", "i"))
        j, k = self.loop("j", *across), self.loop("k", *depth)
        with self.block(self.loop("i", 0, "n")):
            self.emit(self.pick("", "", f"{j} {target} *= 2;", f"{j} {target} = x[j];"))
            if self.one_in(4):
                self.in_blocks(j, target, term)
            elif self.one_in(3):
                self.emit(f"{j} {{ {self.type} sum = 0; {k} sum += {term}; {target} -= sum; }}")
            else:
                loops = f"{j} {k}" if "j" in depth else self.pick(f"{j} {k}", f"{k} {j}")
                self.emit(f"{loops} {target} += {term};")
            self.emit(self.pick("", "", f"{j} if ({target} < 0) {target} = 0;"))

    def in_blocks(self, j, target, term):
        width = self.pick(16, 24, "m / 3")
        first, last = self.pick((0, "+="), (0, "-="), (target, "="), (target, "="), (target, "+="))
        loops = self.some([j, f"for (int kk = 0; kk < n; kk += {width})"], 2)
        with self.block(" ".join(loops)):
            self.emit(f"{self.type} sum = {first};")
            self.emit(f"for (int k = kk; k < kk + {width} && k < n; k++) sum += {term};")
            self.emit(f"{target} {last} sum;")

    def passes(self):
        loops = self.some([self.loop("i", 0, "n"), self.loop("j", 0, "m")], 2)
        value = f"{self.operand('a', 'i', 'j')} * {self.pick('2', 'y[i]', 'y[j]')}"
        with self.block(" ".join(loops)):
            for target in self.some(["x[i]", f"{self.element('c', '0', 'j')}"], 1, 1, 2):
                peak = self.pick(f"fabs({value})", value) if self.type == "double" else value
                self.emit(self.pick(f"{target} += {value};", f"if ({peak} > {target}) {target} = {peak};"))

    def nest(self):
        self.pick(self.product, self.product, self.passes)()

    def write(self):
        self.type = self.pick("long", "double", "double")
        super().write()


class Walks(Ordered):
    """Each iteration goes along its own rows or columns, once or several times, and may write to them."""

    sizes = (20, 64, 70, 131, 150)

    def clause(self):
        return ""

    def at(self, array, shift=0):
        row, column = self.pick(*["i"] * 30, "i + 1"), f"{self.counter} + {shift}"
        is_down = (array in self.transposed) != self.one_in(20)
        return self.element(array, *((column, row) if is_down else (row, column)))

    def walk(self):
        self.counter = k = self.pick(*"kl")
        bounds = self.pick((0, "m"), (0, "m"), (1, "m - 1"), (0, "i + 1"), ("i", "m"), (0, "70"))
        with self.block(self.loop(k, *bounds)):
            for _ in range(self.pick(1, 1, 2)):
                read = f"{self.at(self.pick(*'aab'), self.pick(0, 0, 1))} * {self.pick('5', f'y[{k}]', 'i')}"
                store = self.pick(*"cca")
                change = self.pick(
                    f"sum = sum * 3 + {read};",
                    f"x[i] = x[i] * 3 + {read};",
                    f"{{ if ({read} > x[i]) x[i] = {read} - 1; }}",
                    f"sum += {read}, {self.at(store)} = sum;",
                    f"{self.at(store, 1)} = {self.at(store)} * 3 + {read};",
                    f"{self.at(store)} ^= sum;",
                    *[f"own[{k} % 16] += {read}, {self.at(store)} = own[({k} + 3) % 16];"] * 2 * self.has_own,
                )
                self.emit(self.pick("", "", "", f"if (fill[{k}] & 1) ", "if (sum & 2) ") + change)

    def nest(self):
        self.transposed, self.has_own = self.pick("", "", "abc", "a", "c"), self.one_in(4)
        with self.block(self.loop("i", self.pick(0, 0, 1), "n")):
            self.emit(f"unsigned sum = {self.pick('1', 'x[i]')};", "unsigned own[16] = {1};" * self.has_own)
            for _ in range(self.pick(1, 1, 2, 3)):
                with self.block(self.pick(*[""] * 6, "if (i % 3)", "for (int t = 0; t < n / 7; t++)")):
                    self.walk()
            self.emit("x[i] ^= sum;")
