"""A host loop around calls of small kernels, whose sequences repeat and so get fused.

Arguments alias, swap and change size, and now and then the host reads, writes or unmaps an array in between.
"""

from dataclasses import dataclass

from generated.c_programs import Writer, make, show, show_array

MARGIN = 4


@dataclass(frozen=True)
class Sweep:
    """A function `name(rows, columns, out, p, q, scale)`. If it `is_pointwise`, `out` may be `p` or `q`."""

    name: str
    is_pointwise: bool
    sums: bool


class Sequences(Writer):
    """A dialect supplies `launch(clause)`, `move(direction, array)` and `SUM`."""

    SIZES = ((1, 40), (5, 8), (16, 33), (70, 130))
    SUMS = ("sum",)
    MAY_RACE = False

    def combined(self, *values):
        """Every product is exact."""
        if self.type == "unsigned":
            return self.pick(" + ", " ^ ", " * 3 - ").join(values)
        return f"{self.pick(0.25, 0.125)} * ({self.pick(' + ', ' - ').join(values)})"

    def flat_nest(self, reach):
        start = self.pick(reach, reach, 1)
        heading = f"for ({self.counter} i = {start}; i < n - {start}; i++)"
        return heading, lambda array, shift=0: f"{array}[i + {shift}]"

    def square_nest(self, reach):
        heading = f"for (int j = {reach}; j < rows - {reach}; j++) "
        heading += f"for (int i = {reach}; i < columns - {reach}; i++)"
        if self.one_in(2):
            return heading, lambda array, shift=0: f"{array}[(j + {shift}) * columns + i]"
        return heading, lambda array, shift=0: f"{array}[j * columns + i + {shift}]"

    def define(self, number, sums):
        name, type = f"sweep{number}_@", self.type
        self.counter, self.sum = self.pick("int", "int", "unsigned", "long"), self.pick(*self.SUMS)
        reads = self.pick(*["same"] * 4, "neighbours", "behind", "reversed")
        self.nest = nest = (
            self.usual_nest if not self.one_in(6) else self.pick(self.flat_nest, self.square_nest)
        )
        heading, at = nest(int(reads in ("neighbours", "behind")))
        values = {
            "same": [at("p"), at("q")],
            "neighbours": [at("p", -1), at("p", 1), at("q")],
            "behind": [at("p", -1), at("q")],
            "reversed": [
                "p[columns - 1 - i % columns]" if nest == self.square_nest else "p[n - 1 - i]",
                at("q"),
            ],
        }[reads]
        value = self.combined(*values, *self.some([at("out"), "scale"], 0, 1, 2))
        parameters = f"int rows, int columns, {type} *out, const {type} *p, const {type} *q, {type} scale"
        with self.block(f"static long {name}({parameters})"):
            self.emit(f"{self.counter if nest == self.flat_nest else 'int'} n = rows * columns;")
            self.emit("if (!n) return 1;" * (self.counter == "unsigned"))
            self.emit("long sum = 1;" if self.sum == "sum" else "long first = 1, *sum = &first;")
            self.launch(self.SUM * sums)
            with self.block(heading):
                self.emit(f"{type} value = {value};")
                if not sums or self.one_in(2):
                    guard = self.pick("", "", "", "if (value > 1) ", "if (i & 1) ", "if (i == 1) ")
                    self.emit(f"{guard}{at('out')} = value;")
                self.emit(f"{self.sum} += (long)value & 255;" * sums)
            self.emit(f"return {self.sum};")
        return Sweep(name, reads == "same", sums)

    def call(self, sweep):
        out, *others = self.some(self.arrays, 3)
        inputs = [self.pick(each, each, each, out if sweep.is_pointwise else each) for each in others]
        if self.one_in(6):
            inputs[0] = (
                f"{self.pick(others[0], out) if self.MAY_RACE else others[0]} + {self.pick(1, MARGIN)}"
            )
        out += " + 1" * (self.one_in(10) and (self.MAY_RACE or out not in inputs))
        rows = self.pick(*["rows"] * 8, "rows - 1", "rows - round % 2")
        scale = self.pick(2, 3) if self.is_steady else self.pick(2, "round", "total & 7")
        return f"total += {sweep.name}({rows}, columns, {out}, {', '.join(inputs)}, {scale});"

    def read_on_host(self, array):
        self.move("from", array)
        self.emit(show_array(self.type, array, "length"))

    def write_on_host(self, array):
        self.move("from", array)
        self.emit(f"for (int i = 0; i < length; i += 3) {array}[i] = draw();")
        self.move("to", array)

    def remap(self, array):
        self.move("exit", array)
        self.move("enter", array)

    def swap(self, array):
        other = self.pick(*(each for each in self.arrays if each != array))
        self.emit(f"{self.type} *spare = {array}; {array} = {other}; {other} = spare;")

    def shrink(self, array):
        self.emit("columns -= columns > 5;")

    def interrupt(self, rounds):
        when = self.pick(
            f"round == {self.random.randrange(rounds)}", f"round == {rounds - 2}", "round % 5 == 4"
        )
        with self.block(f"if ({when})"):
            step = self.pick(self.read_on_host, self.write_on_host, self.remap, self.swap, self.shrink)
            step(self.pick(*self.arrays))

    def write(self):
        self.type, self.arrays = self.pick("unsigned", "unsigned", "double", "float"), ["a", "b", "c", "d"]
        self.usual_nest = self.pick(self.flat_nest, self.flat_nest, self.square_nest)
        self.is_steady = self.one_in(2)
        sweeps = [self.define(number, False) for number in range(self.pick(1, 2, 3))]
        calls = [self.call(self.pick(*sweeps)) for _ in range(self.pick(2, 2, 3, 4))]
        if not self.is_steady and not self.one_in(3):
            calls.insert(self.pick(1, len(calls), len(calls)), self.call(self.define(len(sweeps), True)))
        (rows, columns), rounds = self.pick(*self.SIZES), self.pick(6, 11, 45)
        with self.block("static void program_@(void)"):
            self.emit(
                f"int rows = {rows}, columns = {columns}, length = rows * columns + {MARGIN}; long total = 0;"
            )
            self.emit(*(make(self.type, array, "length") for array in self.arrays))
            for array in self.arrays:
                self.move("enter", array)
            with self.block(f"for (int round = 0; round < {rounds}; round++)"):
                for call in calls:
                    self.emit(call)
                    if self.one_in(3):
                        self.interrupt(rounds)
            self.emit(*calls[: self.pick(0, 1)] * self.is_steady * ("round" not in calls[0]))
            for array in self.arrays:
                self.move("exit", array)
            self.emit(
                *(show_array(self.type, array, "length") for array in self.arrays), show("long", "total")
            )


class Native(Sequences):
    SUM, SUMS = 'reduce("sum", "+")', ("sum", "sum[0]")

    def write(self):
        grid, script = "grid_loop(i)", 'transform("sweep_scripts", "blocks")'
        self.schedules = self.pick([""], [""], [grid], [script], [grid, ""], [script, script, grid, ""])
        self.MAY_RACE = self.schedules == [""]  # the others refuse a loop that is not parallel
        super().write()

    def launch(self, clause):
        self.kernel(clause, self.pick(*self.schedules) * (self.nest == self.flat_nest))

    def move(self, direction, array):
        for each in {"enter": ["to"], "exit": ["from", "free"]}.get(direction, [direction]):
            self.emit(f"#pragma nomp update({each}: {array}[0, length])")


class OpenACC(Sequences):
    SUM = "reduction(+: sum)"

    def launch(self, clause):
        self.emit(f"#pragma acc {self.pick('parallel', 'kernels')} loop {clause}")

    def move(self, direction, array):
        words = {"enter": "enter data copyin", "exit": "exit data copyout", "to": "update device"}
        self.emit(f"#pragma acc {words.get(direction, 'update self')}({array}[0:length])")


class OpenMP(Sequences):
    SUM = "reduction(+: sum)"

    def launch(self, clause):
        self.emit(f"#pragma omp target teams distribute parallel for {clause}")

    def move(self, direction, array):
        words = {"enter": "enter data map(to: ", "exit": "exit data map(from: "}
        self.emit(f"#pragma omp target {words.get(direction, f'update {direction}(')}{array}[0:length])")


class KeptByOpenMP(Sequences):
    """Nothing is mapped, so a device that is not the host keeps the arrays between launches."""

    SUM, SIZES = "reduction(+: sum)", ((300, 520),)

    def launch(self, clause):
        self.emit(f"#pragma omp parallel for {clause}")

    def move(self, direction, array):
        pass


class Solver(Writer):
    """A region's time loop, whose sweeps hand sums to each other through scalars. Some stand in functions."""

    def sweep(self, number):
        """The lines of a loop, and the sum that it adds to."""
        out, p, q = self.some(self.arrays, 3)
        factor, start = self.pick(*self.scalars), self.pick(0, 0, 0, 1)
        value = self.pick(
            *[f"{p}[i] * {factor} + {self.pick(q, out)}[i]"] * 4, f"{p}[i + 1] ^ {q}[i]", f"{p}[index[i]] + 1"
        )
        body = self.pick(
            *[f"{out}[i] = {value};"] * 3,
            *[f"sum{number} += {value};"] * 2,
            f"{{ {out}[i] = {value}; sum{number} += {out}[i] >> 3; }}",
        )
        if self.one_in(8):
            body = f"{{ {out}[i] = 0; for (int k = i; k < i + index[i] % 3; k++) {out}[i] += {p}[k]; }}"
        return f"for (int i = {start}; i < n; i++) {body}", f"sum{number}" if "sum" in body else ""

    def step(self, number):
        loop, sum = self.sweep(number)
        opening = f"unsigned {sum} = {self.pick(0, 0, 7, self.pick(*self.scalars))};" if sum else ""
        if self.calls and not self.one_in(4):
            names = ["n", "index", *self.arrays, *self.scalars]
            types = [
                "int ",
                "const int *",
                *["unsigned *"] * len(self.arrays),
                *["unsigned "] * len(self.scalars),
            ]
            heading = f"static unsigned sweep{number}_@({', '.join(map(str.__add__, types, names))})"
            self.lines.insert(0, f"{heading} {{ {opening} {loop} return {sum or 0}; }}")
            self.emit(f"{f'unsigned {sum} = ' * bool(sum)}sweep{number}_@({', '.join(names)});")
        else:
            self.emit(opening, loop)
        self.scalars += [sum] * bool(sum)
        for _ in range(self.pick(0, 0, 1, 2)):
            a, b, kept = self.scalars[-1], self.pick(*self.scalars, "round"), self.pick("first", "second")
            self.emit(
                self.pick(
                    f"{kept} = {a} * 3 + {b};",
                    f"{kept} = {a} / ({b} % 5 + 1);",
                    f"if ({a} & 4) {kept} = {b};",
                    f"{a} ^= {b};",
                    f"{self.pick(*self.arrays)}[1] += {a};",
                )
            )

    def write(self):
        self.arrays, self.scalars, self.calls = ["a", "b", "c", "d"], ["first", "second"], not self.one_in(3)
        with self.block("static void program_@(void)"):
            self.emit(f"int n = {self.pick(3000, 40001)}, rounds = {self.pick(0, 9, 9, 12, 12)};")
            self.emit("unsigned first = 3, second = 5;", make("int", "index", "n"))
            self.emit("for (int i = 0; i < n; i++) index[i] = (i * 7 + 1) % n;")
            self.emit(
                *(make("unsigned", array, f"n + {MARGIN}") for array in self.arrays), "#pragma nomp region"
            )
            with self.block("for (int round = 0; round < rounds; round++)"):
                for number in range(self.pick(3, 4, 6)):
                    self.step(number)
            self.emit(*(show_array("unsigned", array, "n") for array in self.arrays))
            self.emit(show("unsigned", "first"), *[show("unsigned", "second")] * self.pick(0, 1))
