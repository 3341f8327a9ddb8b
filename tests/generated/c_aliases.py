"""Loaded bounds, and memory that one kernel reaches in two ways."""

from generated.c_programs import Writer, show
from generated.c_values import Value


class Bounds(Writer):
    """Loops whose headings load from memory, which the body may write through another pointer.

    Every element stays from 0 to 15, so each loop ends and each subscript is inside the pool.
    """

    def load(self, outer):
        at = self.pick("0", "0", "1", *[outer, outer, f"{outer} + 1"] * bool(outer))
        return self.pick(*[f"{self.pick('a', 'b')}[{at}]"] * 3, "*a", "box->count", *self.globals)

    def heading(self, name, outer):
        load = self.load(outer)
        first, bound = self.pick(("0", load), (load, self.pick("12", "n")), (load, self.load(outer)))
        step = self.pick(*["++"] * 4, " += 2", f" += 1 + ({self.load(outer)} & 1)")
        if self.one_in(5):
            return f"for (int {name} = {bound}; {name} >= {first}; {name}--)"
        return f"for (int {name} = {first}; {name} {self.pick('<', '<', '<=')} {bound}; {name}{step})"

    def store(self, own):
        value = self.pick("3", "3", "15", f"{own[-1]} + 1", self.integer(1))
        target = self.pick(*[f"w[{own[-1]}]"] * 2, "w[i]", "w[0]", "w[1]")
        trace = (
            f"out[{'i * 16 + j' if own == 'ij' else 'i'}] += {self.pick('1', own[-1], self.load(own[-1]))};"
        )
        self.emit(*self.pick([trace], *[[f"{target} = ({value}) & 15;", trace][:: self.pick(1, -1)]] * 3))

    def write(self):
        self.globals = ["shared_@[0]"] * 2 * self.one_in(5)
        self.emit("struct box_@ { int count, other; };", "static int shared_@[48];" * bool(self.globals))
        parameters = "int n, const int *a, const int *b, const struct box_@ *box, int *w, int *out"
        with self.block(f"static void kernel_@({parameters})"):
            self.emit("int trips = 0;")
            is_counted = self.one_in(3)
            self.kernel('reduce(trips, "+")' * is_counted)
            is_nested = not self.one_in(3)
            plain = f"for (int i = 0; i < {self.pick('n', 'n', '1')}; i++)"
            outer = plain if is_nested and not self.one_in(3) else self.heading("i", "")
            heading = f"{outer} {self.heading('j', 'i')}" if is_nested else outer
            values = ("i", "a[i]", "j")[: 2 + is_nested]
            with self.block(heading, *(Value(text, "int", 0, 15) for text in values)):
                self.store("ij" if is_nested else "i")
                self.emit("trips++;" * is_counted)
            self.emit(show("int", "trips"))
        setup = [
            f"state = {self.random.getrandbits(32)};",
            "for (int q = 0; q < 128; q++) pool[q] = q ? draw() & 15 : 9;",
        ]
        with self.main(*setup, pool=("int", 128), out=("int", 256)):
            if self.globals:
                self.emit("memcpy(shared_@, pool, sizeof shared_@);", "#pragma nomp update(to: shared_@)")
            shifted = [self.pick(0, 0, 1, 2, 40) for _ in range(3)]
            box = self.pick(64, 64, 64, 0)
            self.refusal = "reads `box->count` once" * (box == 0)
            for a, b, w in [(0, 0, 0), *self.some(((0, 32, 96), shifted), 0, 1)]:
                written = "shared_@" if self.globals and not w else f"pool + {w}"
                self.emit(f"kernel_@(14, pool + {a}, pool + {b}, (void *)(pool + {box}), {written}, out);")
            if self.globals:
                self.emit("#pragma nomp update(from: shared_@)", "#pragma nomp update(free: shared_@)")
                self.emit('show_array("shared", shared_@, 48, sizeof(int), INTEGER);')


class Widths(Writer):
    """Loads and stores of one to eight bytes, at strides that may be less than their width."""

    TYPES = ("unsigned char", "unsigned short", "unsigned", "unsigned long")

    def access(self, base, stride):
        size = self.pick(0, 1, 2, 2, 3)
        address = f"{base} + {stride} * i + {self.pick(0, 0, 1, 4)}"
        return size, address, f"*(word{size}_@ *)({address})"

    def write(self):
        for size, type in enumerate(self.TYPES):
            self.emit(f"typedef {type} __attribute__((aligned(1), may_alias)) word{size}_@;")
        count, stride = self.pick(50, 700, 150_000), self.pick(1, 2, 3, 3, 4, 6, 8)
        step = self.pick(stride, stride, "stride")
        with self.block("static void kernel_@(int n, int stride, unsigned char *p, unsigned char *q)"):
            self.kernel()
            with self.block(
                f"for (int i = {self.pick('0; i < n; i++', '0; i < n; i++', 'n - 1; i >= 0; i--')})"
            ):
                for _ in range(self.pick(1, 1, 2)):
                    size, address, target = self.access("p", step)
                    value = self.pick(
                        "0x0102030405060708 * (i & 7)", "mix(i)", f"{self.access('q', step)[2]} + 1u"
                    )
                    if self.one_in(3):
                        self.emit(f"{{ {self.TYPES[size]} v = {value}; memcpy({address}, &v, sizeof v); }}")
                    else:
                        self.emit(f"{target} {self.pick('=', '=', '^=')} {value};")
        half = count * stride + 32
        with self.main(pool=("unsigned char", 2 * half)):
            self.emit(f"kernel_@({count}, {stride}, pool + 8, pool + {self.pick(half, half, 8, 9, 0, 12)});")


class Relays(Writer):
    """Successive loops of one kernel, where one reads what another wrote through an overlapping argument."""

    def element(self, name, row):
        column = self.pick("j", "j", "j", "width - 1 - j", "j + step", "(j + 1) % width")
        return f"{name}[{row}][{column}]" if self.has_rows else f"{name}[{row} * ld + {column}]"

    def write(self):
        self.has_rows, rows, width = self.one_in(2), self.pick(1, 1, 3), self.pick(64, 64, 17, 100)
        arrays = ", ".join(
            f"unsigned {name}[][ld]" if self.has_rows else f"unsigned *{name}" for name in "abc"
        )
        with self.block(f"static void kernel_@(int width, int ld, {arrays}, const int *stop)"):
            self.kernel(self.pick("", "jit(width)", "jit(ld)", "jit(width) jit(ld)"))
            row = "r" if rows > 1 else "0"
            outer = [f"for (int r = 0; r < {rows}; r++)"] * (rows > 1)
            with self.block(" ".join([*outer, "for (int step = 0; step < 4; step++)"])):
                self.emit(
                    self.pick("", "if (stop[step] > 150) break;" if outer else "if (stop[0] > 999) continue;")
                )
                for target, source in self.some(("ac", "cb", "ba", "aa", "cc"), 1, 2, 2):
                    value = f"{self.element(source, row)} * 3 + j + step"
                    with self.block("for (int j = 0; j < width; j++)"):
                        self.emit(f"{self.element(target, row)} {self.pick('=', '+=')} {value};")
        ld = width + 4
        with self.main(pool=("unsigned", 12 * ld), stop=("int", 4)):
            starts = (0, self.pick(0, 1, 1, ld, 4 * ld), self.pick(8 * ld, 8 * ld, 2))
            self.emit(
                f"kernel_@({width}, {ld}, {', '.join(f'(void *)(pool + {at})' for at in starts)}, stop);"
            )


class Neighbours(Writer):
    """Sweeps that store to the members of neighbouring records, which compilers' vectorisers get wrong."""

    def write(self):
        type, width = self.pick("short", "int", "float", "double"), self.pick(2, 3, 3, 4)
        members = ", ".join(f"m{k}" for k in range(width))
        self.emit(f"struct record_@ {{ {type} {members}; }};")
        place = self.pick("r[i + {}].m{}", "r[i + {}].m{}", f"p[{width} * (i + {{}}) + {{}}]").format
        stores = [(shift, member) for shift in (0, 1)[:: self.pick(1, -1)] for member in range(width)]
        stores = self.pick(stores, sorted(stores, key=lambda each: each[1]), self.some(stores, 3, 4, 5))
        operators = [self.pick("=", "+=") for _ in range(2)]
        with self.block(f"static void kernel_@(int n, {type} *p, struct record_@ *r, const int *s)"):
            self.kernel()
            with self.block(self.pick("for (int i = n - 1; i >= 0; i--)", "for (int i = 0; i < n; i++)")):
                for k, (shift, member) in enumerate(stores):
                    self.emit(f"{place(shift, member)} {operators[shift]} s[i] * {k + 1};")
        with self.main(pool=(type, 1240), s=("int", 300)):
            self.emit("kernel_@(300, pool, (struct record_@ *)pool, s);")
