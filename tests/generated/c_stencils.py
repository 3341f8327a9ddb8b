"""Time loops of stencil sweeps, tiled in time.

Unsigned values are mixed so that a neighbour from the wrong step shows. Real ones are averaged with weights
that are powers of two, so that fusing a multiply and an add changes nothing. Unless a program has a flaw on
purpose, its step may not be refused.
"""

from generated.c_programs import RECIPE_REFUSAL, Writer, annotation

MARGIN = 4
LONGEST = {1: 300, 2: 56, 3: 26}


class Stencil(Writer):
    """A subclass supplies `step()`, and says which `flaws` it may refuse."""

    def element(self, array, subscripts):
        if self.layout == "rows" or self.rank == 1:
            return array + "".join(f"[{each}]" for each in subscripts)
        flat = subscripts[0]
        for each in subscripts[1:]:
            flat = f"({flat}) * {self.layout} + {each}"
        return f"{array}[{flat}]"

    def declared(self, name):
        return f"(*{name}){'[ld]' * (self.rank - 1)}" if self.layout == "rows" else f"*{name}"

    def near(self, array, offset=()):
        moved = zip(self.counters, offset or (0,) * self.rank, strict=True)
        return self.element(array, [f"{counter} + {by + self.shift}" for counter, by in moved])

    def clamped(self, array):
        subscripts, axis = (
            [f"{each} + {self.shift}" for each in self.counters],
            self.random.randrange(self.rank),
        )
        at, last = subscripts[axis], f"{self.sizes[axis]} - {MARGIN + 1}"
        subscripts[axis] = self.pick(
            f"({at} > {MARGIN} ? {at} - 1 : {at})", f"({at} < {last} ? {at} + 1 : {at})"
        )
        return self.element(array, subscripts)

    def neighbours(self, array):
        found = []
        for _ in range(self.pick(2, 3, 4)):
            axes = range(self.rank) if self.is_box else [self.random.randrange(self.rank)]
            offset = [self.random.randint(-self.radius, self.radius) * (k in axes) for k in range(self.rank)]
            found.append(self.clamped(array) if self.one_in(12) else self.near(array, offset))
        return found

    def mixed(self, terms):
        extras = [
            self.near("w"),
            "f[t]",
            self.near("w", (1,) * self.rank),
            f"({self.type})(t + {self.counters[0]})",
        ]
        terms = [*terms, *self.some(extras, 0, 0, 1)]
        if self.type == "unsigned":
            return " + ".join(f"{2 * k + 3} * {term}" for k, term in enumerate(terms))
        return " + ".join(f"{self.pick('0.25f', '0.125f', '-0.5f')} * {term}" for term in terms)

    def loops(self, axes, *, is_ragged=False):
        text = ""
        for axis in axes:
            counter, start = self.counters[axis], MARGIN - self.shift + (is_ragged and self.pick(0, 1))
            stop = f"{self.sizes[axis]} - {MARGIN + self.shift + (is_ragged and self.pick(0, 1))}"
            kind = self.pick("int", "int", "long")
            text += f"for ({kind} {counter} = {start}; {counter} < {stop}; {counter}++) "
        return text

    def sweep(self, target, source=None, own=()):
        """It reads the neighbours of `source`, and the `own` arrays at the point itself."""
        self.shift = self.pick(0, 0, 0, 1)
        value = self.mixed([*(self.neighbours(source) if source else ()), *map(self.near, own)])
        axes = list(range(self.rank))
        loops = self.loops(axes[::-1] if self.one_in(10) else axes, is_ragged=self.is_ragged)
        place, form = self.near(target), self.random.randrange(8)
        if form == 0:
            self.emit(f"{loops}{{ {self.type} sum = {value}; {place} = sum; }}")
        elif form == 1:
            self.emit(f"{loops}if ({self.near('w')} > 20) {place} = {value}; else {place} = 1;")
        elif form == 2:
            self.emit(
                f"{loops}if ({self.pick(self.near('w'), self.counters[-1], 't + 5')} > 5) {place} = {value};"
            )
        elif form == 4:
            ends = zip(self.counters, self.sizes, strict=True)
            edge = " || ".join(f"{at} == {MARGIN} || {size} - {MARGIN + 2} <= {at}" for at, size in ends)
            self.emit(f"{loops}if ({edge}) {place} = {self.near('w')}; else {place} = {value};")
        elif form == 3 and source:
            window = self.near(source).replace(f"{self.counters[-1]} + ", f"{self.counters[-1]} + d + ")
            inner = f"for (int d = -1; d < 2; d++) sum -= {window};"
            self.emit(f"{loops}{{ {self.type} sum = {value}; {inner} {place} = sum; }}")
        else:
            self.emit(f"{loops}{place} = {value};")
        if self.has_edges and self.one_in(2):
            self.edge(target)

    def edge(self, array):
        """Both faces along one axis follow the points beside them, or a source feeds one point."""
        self.shift, axis = 0, self.random.randrange(self.rank)
        if self.one_in(4):
            self.emit(f"{self.element(array, [f'{size} / 2' for size in self.sizes])} += f[t];")
            return

        def face(at):
            return self.element(array, [at if k == axis else each for k, each in enumerate(self.counters)])

        size, loops = self.sizes[axis], self.loops(k for k in range(self.rank) if k != axis)
        low, high = face(f"{MARGIN - 1}"), face(f"{size} - {MARGIN}")
        first, last = face(MARGIN), face(f"{size} - {MARGIN + 1}")
        values = (last, first) if self.flaw == "periodic" else (self.pick(first, "f[t]"), last)
        self.emit(f"{loops}{{ {low} = {values[0]}; {high} = {values[1]}; }}")

    def ping_pong(self):
        self.sweep("b", "a")
        self.sweep("a", "b")

    def copy_back(self):
        self.sweep("b", "a")
        self.sweep("a", own="b")

    def flat_copy(self):
        self.sweep("b", "a")
        count = " * ".join(
            [self.sizes[0], *["ld" if self.layout == "rows" else self.layout] * (self.rank - 1)]
        )
        self.emit(f"for (int q = 0; q < {count}; q++) (({self.type} *)a)[q] = (({self.type} *)b)[q];")

    def red_black(self):
        self.shift, colour = 0, " + ".join(self.counters)
        steps = [[by * (k == axis) for k in range(self.rank)] for axis in range(self.rank) for by in (-1, 1)]
        update = f"{self.near('a')} = {self.mixed([self.near('a', each) for each in steps[:4]])};"
        loops = self.loops(range(self.rank))
        self.emit(f"for (int red = 0; red < 2; red++) {loops}if (({colour}) % 2 == red) {update}")

    def coupled(self):
        self.sweep("a", "c", "a")
        self.sweep("b", "c", "b")
        self.sweep("c", self.pick("a", "b"), "c")

    def swapped(self):
        self.sweep("b", "a", self.pick("", "b"))
        self.emit(f"{self.type} {self.declared('old')} = a; a = b; b = old;")

    def rotated(self):
        self.sweep("c", "b", "a")
        self.emit(f"{self.type} {self.declared('old')} = a; a = b; b = c; c = old;")

    def planes(self):
        pairs = ("t % 2", "(t + 1) % 2"), ("t & 1", "!(t & 1)"), ("t % 2", "1 - t % 2"), ("now", "1 - now")
        plane = self.sizes[0] + ("" if self.layout == "rows" else f" * {self.layout}" * (self.rank - 1))
        for name, number in zip(("from", "to"), self.pick(*pairs), strict=True):
            self.emit(f"{self.type} {self.declared(name)} = a + ({number}) * {plane};")
        self.sweep("to", "from")
        self.emit(self.pick("now = 1 - now;", "now ^= 1;") * (number == "1 - now"))

    def write(self):
        self.rank, self.type = self.pick(1, 2, 2, 3), self.pick("unsigned", "unsigned", "float", "double")
        self.counters, self.sizes = "kji"[-self.rank :], "lmn"[-self.rank :]
        side = LONGEST[self.rank]
        self.layout = self.pick("rows", "ld", str(side))
        self.radius, self.is_box = self.pick(1, 1, 1, 2, 3 if self.rank < 3 else 1), self.one_in(3)
        self.flaw = self.pick(*self.flaws) if self.one_in(6) else ""
        self.is_ragged, self.has_edges = self.one_in(3), self.one_in(3) or self.flaw == "periodic"
        pairs = self.ping_pong, self.copy_back, self.flat_copy, self.swapped, self.planes
        scheme = self.pick(*pairs, self.coupled, self.rotated, self.red_black)
        self.period = {"swapped": 2, "planes": 2, "rotated": 3}.get(scheme.__name__, 1)
        self.has_two_sweeps = scheme.__name__ in ("ping_pong", "copy_back") and not self.has_edges
        self.recipe, clause = annotation(["t"], (), [self.step()])
        self.refusal = RECIPE_REFUSAL if self.flaw else ""
        grids = ", ".join(f"{self.type} {self.declared(name)}" for name in "abcw")
        with self.block(
            f"static void kernel_@(int first, int last, int l, int m, int n, int ld, {grids}, {self.type} *f)"
        ):
            self.emit("int now = first & 1;")
            self.kernel(clause)
            with self.block(f"for (int t = {self.pick(0, 0, 1, 'first')}; t < last; t++)"):
                if self.flaw == "in place":
                    self.sweep("a", "a")
                scheme()
        arrays = dict.fromkeys("abcw", (self.type, 2 * side**self.rank + 1)) | {"f": (self.type, 32)}
        with self.main(**arrays):
            for _ in range(self.pick(1, 2)):
                sizes = ", ".join(str(self.random.randint(2 * MARGIN + 6, side)) for _ in range(3))
                trips = f"{self.pick(0, 1, 2)}, {self.pick(0, 5, 12, 13, 17, 20)}"
                ld = 9 if self.flaw == "short rows" else side
                second = self.pick("a", "(a + 1)") if self.flaw == "aliased" else "b"
                self.emit(
                    f"kernel_@({trips}, {sizes}, {ld}, (void *)a, (void *){second}, (void *)c, (void *)w, f);"
                )

    flaws = ("periodic", "in place", "short rows", "aliased")


class InSlabs(Stencil):
    def step(self):
        sizes = self.pick(1, 2, 3, 4, 7), self.pick(0, 5, 16), self.pick(0, 1, 3), self.pick(0, 1, 2, 5)
        return f"tile_time(t, {', '.join(map(str, sizes))})"


class Overlapped(Stencil):
    def step(self):
        depth = self.pick(*{1: (1, 1, 2), 2: (2, 3), 3: (3,)}[self.period])
        if self.rank == 3:
            self.radius = 1
        width = 32 if self.rank == 3 else 64
        height, rows = self.pick((16, 2), (32, 1), (11, 3)) if self.rank == 3 else (1, 1)
        sizes = depth, width, height, rows, self.pick(3, 8, 64), self.pick(1, 1, 2, 4)
        if self.has_two_sweeps and self.one_in(2):
            sizes = self.pick(2, 3, 3), *sizes[1:], "halves=true"
        return f"overlap_time(t, {', '.join(map(str, sizes))})"
