"""Products that skip terms, or are blocked or unrolled by hand, some with a slip. The sums are exact."""

from generated.c_programs import Writer, annotation

SIDE = 104
SPECIALS = ("INFINITY", "-INFINITY", "NAN", "-0.0")


class Product(Writer):
    """A subclass supplies `nest()`, which may name a step that the default takes only on a GPU."""

    def at(self, array, row, column):
        return f"{array}[({row}) * {self.layout} + {column}]"

    def term(self, i, j, k):
        k = f"{k} + 1" if self.one_in(60) else k
        return f"{self.at('a', i, k)} * {self.at('b', k, j)}"

    def write(self):
        self.type, self.layout, self.step = self.pick("double", "double", "float"), self.pick("ld", SIDE), ""
        arrays = ", ".join(f"{self.type} *{name}" for name in "abc")
        with self.block(f"static void kernel_@(int n, int m, int ld, {arrays}, const int *p)"):
            self.kernel()
            pragma = len(self.lines) - 1
            self.nest()
            if self.step:
                self.recipe, clause = annotation("i", "", [f"{self.step}(i)"])
                self.lines[pragma] += f" {clause}"
        count = SIDE * SIDE
        rare = f"{self.pick(*'abbc')}[mix(q) % {count}] = {self.pick(*SPECIALS)};"
        setup = (
            f"for (int q = 0; q < {count}; q++) a[q] = q / {SIDE} % 7 ? (int)a[q] % 2 : 0;",
            f"for (int q = 0; q < {count}; q++) b[q] = (int)b[q] % 3;",
            f"for (int q = 0; q < {count}; q++) c[q] = {self.pick('c[q]', '-0.0', 'q % 3 * -1.0')};",
            f"for (int q = 0; q < {self.pick(0, 9, 60)}; q++) {rare}",
            f"for (int q = 0; q < {SIDE}; q++) p[q] = mix(q) % 90;",
        )
        with self.main(*setup, p=("int", SIDE), **dict.fromkeys("abc", (self.type, count))):
            for _ in range(self.pick(1, 1, 2)):
                sizes = ", ".join(str(self.pick(3, 40, 64, 67, 90)) for _ in "nm")
                self.emit(f"kernel_@({sizes}, {self.pick(*[SIDE] * 7, 20)}, a, b, c, p);")
        # The digest takes both zeros for one.
        self.lines[-1:-1] = [
            f"  for (int q = 0; q < {count}; q++) digest_integer(c[q] == 0 && signbit(c[q]));",
            '  show_digest("signs");',
        ]


class Skipping(Product):
    def nest(self):
        a, b, c = self.at("a", "i", "k"), self.at("b", "k", "j"), self.at("c", "i", "j")
        left = self.pick(a, a, f"2 * {a}", f"({a} - 1)", f"{a} * b[k]", self.at("a", "p[i]", "k"))
        right = self.pick(b, b, b, self.at("b", "p[k]", "j"), "b[(j + k) % m]", f"(k < j ? {b} : a[j])")
        tests = [f"{a} != 0", f"{a} != 0", f"{a} > 0", "k != i", "p[k] & 1"]
        outer = self.pick(*tests, "1")
        inner = self.pick("1", "1", "1", f"{b} != 0", f"{b} < 2", "i != j", f"{c} < 9", f"{a} < {b}")
        total, sign = self.pick(c, "s"), self.pick("+", "+", "-")
        self.step = self.pick("", "", "hoist")  # which the default takes only for more work
        update = f"{total} {sign}= {left} * {right};"
        rows, j, k = (
            "for (int i = 0; i < n; i++)",
            "for (int j = 0; j < m; j++)",
            "for (int k = 0; k < m; k++)",
        )
        if self.one_in(8):
            self.emit(f"{rows} {k} {j} if ({a} + {b} < {c}) {c} = {a} + {b};")
        elif self.one_in(8):
            self.emit(f"{rows} {j} {k} {c} = {self.pick('fmin', 'fmax')}({c}, {a} + {b} + 0.5);")
        elif total == c and self.one_in(2):
            with self.block(rows):
                self.emit(self.pick("", f"{j} {c} *= -1;", f"if (n > 50) {j} {c} = 0;"))
                self.emit(f"{k} {{ if (!({outer})) continue; {j} if ({inner}) {update} }}")
        else:
            with self.block(f"{rows} {j}"):
                self.emit(f"{self.type} s = {self.pick('0', '-0.0', c, f'-{c}')};")
                chosen = f"{total} {sign}= {outer} && {inner} ? {left} * {right} : 0;"
                self.emit(f"{k} {self.pick(f'if ({outer} && {inner}) {update}', chosen)}")
                self.emit(self.pick(f"{c} = s;", f"{c} += s;", f"if (s < 1) {c} = s;") * (total == "s"))


class Patched(Product):
    def in_scalars(self, rows, columns):
        points = [(f"i + {u}", f"j + {v}", f"s{u}{v}") for u in range(rows) for v in range(columns)]
        first, last = self.pick(("0", "="), ("0", "+="), ("", "="))
        down = f"for (int i = 0; i + {rows} <= n; i += {rows + self.one_in(12)})"
        across = f"for (int j = 0; j + {columns} <= m; j += {columns - self.one_in(12)})"
        with self.block(f"{down} {across}"):
            self.emit(*(f"{self.type} {s} = {first or self.at('c', i, j)};" for i, j, s in points))
            with self.block("for (int k = 0; k < m; k++)"):
                self.emit(*(f"{s} += {self.term(i, j, 'k')};" for i, j, s in points))
            for i, j, s in points:
                self.emit(f"{self.at('c', i, j)} {last} {s}{self.pick(*[''] * 30, ' + s00', ' + c[j]')};")

    def in_array(self, rows, columns):
        def loop(counter, width, start, end):
            both = f"{counter} < {width} && {start} + {counter} < {end}"
            return (
                f"for (int {counter} = 0; {self.pick(*[both] * 12, f'{counter} < {width} - 1')}; {counter}++)"
            )

        def points():
            return f"{loop('u', rows, 'i', 'n')} {loop('v', columns, 'j', 'm')}"

        with self.block(f"for (int i = 0; i < n; i += {rows}) for (int j = 0; j < m; j += {columns})"):
            self.emit(f"{self.type} run = 0, s[{rows}][{columns}] = {{{{{self.pick(0, 0, 0, 1)}}}}};")
            if self.one_in(2):
                self.emit(
                    f"for (int k = 0; k < m; k++) {points()} s[u][v] += {self.term('i + u', 'j + v', 'k')};"
                )
            else:
                self.emit(f"{self.type} packed[12][{columns}] = {{{{0}}}};")
                with self.block("for (int kk = 0; kk < m; kk += 12)"):
                    value = self.at("b", "kk + k", "j + v")
                    value = self.pick(value, f"kk + k < m - 1 ? {value} : 0")
                    k, v = (lambda: loop("k", 12, "kk", "m")), loop("v", columns, "j", "m")
                    self.emit(f"{self.pick('', '', '', 'if (kk != 24) ')}{k()} {v} packed[k][v] = {value};")
                    self.emit(
                        f"{k()} {points()} s[u][v] += {self.at('a', 'i + u', 'kk + k')} * packed[k][v];"
                    )
            value = self.pick(*["s[u][v]"] * 6, "run += s[u][v]", "s[u][0]")
            self.emit(f"{points()} {self.at('c', 'i + u', 'j + v')} += {value};")

    def nest(self):
        if self.one_in(2):
            self.in_scalars(self.pick(1, 2, 3), self.pick(2, 4))
        else:
            self.in_array(self.pick(2, 4, 10), self.pick(2, 4, 12))


class Unrolled(Product):
    def nest(self):
        copies, self.step = self.pick(2, 3, 4, 4, 8), self.pick("", "roll")
        total = self.pick("s", self.at("c", "i", "j"))
        terms = [self.term("i", "j", f"k + {copy}") for copy in range(copies)]
        terms = "".join(f" {self.pick(*'+' * 20, '-')} {each}" for each in terms)
        with self.block("for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)"):
            self.emit(f"{self.type} s = {self.pick('0', '-0.0')}; int k = 0;")
            update = self.pick(f"{total} += {terms}", f"{total} -= {terms}", f"{total} = {total}{terms}")
            self.emit(f"for (; k + {copies} <= m; k += {copies + self.one_in(10)}) {update};")
            self.emit(self.pick("", f"for (; k < m; k++) {total} += {self.term('i', 'j', 'k')};"))
            self.emit(f"{self.at('c', 'i', 'j')} -= s;" * (total == "s"))
