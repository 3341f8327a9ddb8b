"""Integers at their limits: counters and bounds, wrapping hashes in subscripts, and comparisons."""

from generated.c_programs import Writer, constant, show
from generated.c_values import INTEGERS, Value, anything, arithmetic, converted

MOST_TRIPS = 70
COUNTER_TYPES = (*["long", "unsigned long"] * 4, *["int", "unsigned"] * 2, "short", "unsigned char")
ARGUMENTS = {"u": "unsigned", "w": "unsigned long", "s": "long", "d": "int", "c": "unsigned char"}
LANDMARKS = (0, 2**31, 2**32, 2**63, -(2**31), -(2**63), 2**64, 2**62)


class Extremes(Writer):
    def extreme(self, type):
        low, high = INTEGERS[type]
        near = self.pick(low, high, *(each for each in LANDMARKS if low <= each <= high))
        value = self.pick(near, near, near + self.random.randint(-40, 40), self.random.randint(low, high))
        return min(max(value, low), high)


class Counters(Extremes):
    """A short loop whose first value, bound or span is near a limit of its counter's type."""

    def span(self, type, step, test):
        """The first value and the bound of a loop whose counter never leaves its type."""
        low, high = INTEGERS[type]
        if test != "!=" and self.one_in(5):
            first, bound = sorted(self.pick((low, high), (self.extreme(type), self.extreme(type))))
            if first != bound:
                return (bound, first) if step > 0 else (first, bound)
        trips = min(self.pick(1, 3, 17, 33, MOST_TRIPS), (high - low) // abs(step))
        length = trips * abs(step)
        least = min(max(self.extreme(type) - self.pick(0, length // 2, length), low), high - length)
        first = least if step > 0 else least + length
        short = 0 if test == "!=" else self.pick(0, abs(step) - 1) + ("=" in test)
        return first, first + trips * step - (short if step > 0 else -short)

    def write(self):
        type, sign = self.pick(*COUNTER_TYPES), self.pick(1, 1, -1)
        low, high = INTEGERS[type]
        size = self.pick(1, 1, 1, 2, 7, (high - low) // self.pick(5, 16, 64, 200))
        test = self.pick(*(["<", "<", "<="] if sign > 0 else [">", ">", ">="]), "!=")
        spans = [self.span(type, sign * size, test) for _ in range(3)]
        source = self.pick("arguments", "arguments", "loaded", "constants")
        first, bound = {
            "arguments": ("first", "bound"),
            "loaded": ("box[2 * r]", "box[2 * r + 1]"),
            "constants": [constant(each, type) for each in spans[0]],
        }[source]
        step = self.pick("step", constant(size, type))
        advance = f"x {'+' if sign > 0 else '-'}= {step}"
        if size == 1 and self.one_in(2):
            advance = "x++" if sign > 0 else "x--"
        ends = ("x", first)[::sign]
        trip = f"((unsigned long){ends[0]} - (unsigned long){ends[1]}) / {step}"
        if size == 1:
            trip = self.pick(trip, f"({ends[0]} - {ends[1]})")
        heading = f"for ({type} x = {first}; x {test} {bound}; {advance})"
        parameters = f"{type} first, {type} bound, {type} step, const {type} *box, unsigned long *out"
        with self.block(f"static void kernel_@({parameters})"):
            self.emit("unsigned long total = 1;")
            is_reduced = self.one_in(2)
            self.kernel('reduce(total, "+")' * is_reduced)
            if source == "loaded" or self.one_in(4):
                with self.block("for (int r = 0; r < 3; r++)"):
                    self.loop(heading, type, f"r * {MOST_TRIPS} + ", trip, is_reduced)
            else:
                self.loop(heading, type, "", trip, is_reduced)
            self.emit(show("long", "total"))
        boxes = [f"box[{k}] = {constant(each, type)};" for k, each in enumerate(sum(spans, ()))]
        with self.main(*boxes, box=(type, 6), out=("unsigned long", 3 * MOST_TRIPS)):
            for span in spans if source == "arguments" else spans[:1]:
                self.emit(f"kernel_@({', '.join(constant(each, type) for each in (*span, size))}, box, out);")

    def loop(self, heading, type, row, trip, is_reduced):
        counter = anything("x", type)
        with self.block(heading, counter, counter, counter, anything("bound", type)):
            edge = f"x {self.pick('<', '>', '<=', '>=')} {constant(self.extreme(type), type)}"
            value = self.pick(self.integer(), f"(x / 3 ^ ({edge}))", "(x % 7 ^ x >> 3)", f"({edge} ? x : 5)")
            target = f"out[{row}{self.pick(trip, trip, trip, '(x & 63)')}]"
            self.emit(f"{self.pick('', '', f'if ({edge}) ')}{target} += {value};")
            if is_reduced:
                self.emit(f"total += {self.pick('1', 'x', self.integer(1))};")


class Hashes(Extremes):
    """Arithmetic on a kernel's arguments that wraps, and then picks an element, a bound or a branch."""

    def combine(self, op, a, b):
        return arithmetic(op, a, b)

    def hash(self, depth):
        if not depth:
            type = self.pick("unsigned", "unsigned long", "int", "long")
            factor = self.pick(31, 1664525, INTEGERS[type][1] // 8 * 5, self.extreme(type))
            return self.pick(
                *self.scope, *self.scope, *[Value(constant(factor, type), type, factor, factor)] * 4
            )
        a, form = self.hash(depth - 1), self.pick(*"***++-", "cast", "shift", "divide")
        if form == "cast":
            return converted(a, self.pick(*list(INTEGERS)[1:]))
        if form in ("shift", "divide"):
            text = (
                f">> {self.pick(1, 7, 24)}"
                if form == "shift"
                else f"{self.pick('/', '%')} {self.pick(3, 1000)}"
            )
            return anything(f"({a} {text})", a.type if INTEGERS[a.type][1] > 2**16 else "int")
        return self.combine(form, a, self.hash(self.pick(0, depth - 1)))

    def subscript(self):
        """From -255 to 255."""
        forms = ("# & 255", "# & 63", "# % 251", "(signed char)#", "(unsigned char)#", "(unsigned)# >> 24")
        return self.pick(*forms, "(unsigned long)# >> 56").replace("#", self.hash(self.pick(1, 2, 2, 3)).text)

    def write(self):
        self.scope = [anything(name, type) for name, type in ARGUMENTS.items()]
        parameters = ", ".join(f"{type} {name}" for name, type in ARGUMENTS.items())
        with self.block(f"static void kernel_@({parameters}, int n, const int *table, unsigned *out)"):
            self.kernel()
            with self.block("for (int i = 0; i < n; i++)", *[Value("i", "int", 0, 99)] * self.pick(0, 0, 3)):
                for _ in range(self.pick(1, 2)):
                    self.statement()
        with self.main(table=("int", 700), out=("unsigned", 700)):
            for _ in range(3):
                values = ", ".join(constant(self.extreme(type), type) for type in ARGUMENTS.values())
                self.emit(f"kernel_@({values}, 100, table + 300, out + 300);")

    def statement(self):
        at = self.subscript()
        forms = (
            *[f"out[i] += table[{at}];"] * 3,
            f"out[i] += table[i + (int)({at})];",
            f"out[i + (int)({at})] += out[i] / 2;",
            f"out[{at}] += i;",
            f"for (int j = 0; j < (int)({at}); j++) out[i] += table[j];",
            f"if (i < (int)({at})) out[i] += 9;",
            f"if ({self.hash(2)} < {self.hash(1)}) out[i] += table[i];",
        )
        self.emit(self.pick(*forms))


class SignedHashes(Hashes):
    """For `-fwrapv`, under which signed arithmetic wraps too."""

    def combine(self, op, a, b):
        return anything(f"({a} {op} {b})", arithmetic("*", Value("", a.type), Value("", b.type)).type)


class Limits(Extremes):
    """Ordinary counters, compared with limits that are often the least or greatest of their type."""

    def test(self, type):
        counter = self.pick(*self.scope)
        side = self.pick(counter, counter, f"{counter} + 1", f"2 * {counter} - 3", f"(long){counter} * n")
        limit = self.pick("low", "high", "low", "high", constant(self.extreme(type), type))
        sides = (side, limit)[:: self.pick(1, -1)]
        single = f"{sides[0]} {self.pick('<', '<=', '>', '>=', '!=')} {sides[1]}"
        return self.pick(single, single, f"{side} >= low && {side} <= high", f"{side} < low || {side} > high")

    def loops(self, names, type):
        if not names:
            place = "out[i]" if len(self.scope) == 1 else "out[i * n + j]"
            test = self.test(type)
            forms = (f"{place} += {test};", f"if ({test}) {place} += 3;", f"if ({test}) continue; {place}++;")
            self.emit(self.pick(*forms, f"{place} += {test} ? 1 : {self.test(type)} ? 5 : 9;"))
            return
        name, counter = names[0], self.pick("int", "int", "long", "unsigned long")
        first = self.pick("0", "0", "0", "low < 1 ? 0 : low > n ? n : low")
        bound = self.pick(
            "#", "#", f"# && {name} < high", f"# && {name} <= high", f"{name} < (high < n ? high : n)"
        )
        if counter == "unsigned long":
            bound = "#"
        heading = f"for ({counter} {name} = {first}; {bound.replace('#', f'{name} < n')}; {name}++)"
        with self.block(heading, anything(name, counter)):
            self.loops(names[1:], type)

    def write(self):
        type, names = (
            self.pick("long", "long", "long", "int", "unsigned long", "unsigned"),
            self.pick("i", "ij"),
        )
        size = self.pick(500, 67, 1100) if names == "i" else self.pick(70, 33)
        with self.block(f"static void kernel_@({type} low, {type} high, int n, int *out)"):
            self.kernel()
            self.loops(names, type)
        with self.main(out=("int", size ** len(names))):
            others = [[self.pick(self.extreme(type), 5, size // 2) for _ in range(2)] for _ in range(2)]
            for low, high in (INTEGERS[type], *others):
                self.emit(f"kernel_@({constant(low, type)}, {constant(high, type)}, {size}, out);")
