"""Reductions over NaNs and infinities, flags, and atomic updates whose order may matter."""

from generated.c_programs import Writer, show
from generated.c_values import Value, anything

# In these, S is the extreme so far, V a value, and `>` and `<` are those of a maximum.
SKIPS_NAN = (
    "S = fmax(S, V);",
    "S = fmax(V, S);",
    "if (V > S) S = V;",
    "S = V > S ? V : S;",
    "S = S < V ? V : S;",
)
TAKES_NAN = ("S = S > V ? S : V;", "S = V < S ? S : V;", "S = S >= V ? S : V;", "if (!(V <= S)) S = V;")
_MIRRORED = str.maketrans("<>", "><")
NANS = {"none": "0", "all": "1", "some": "draw() % 5 == 0", "first": "q == 0", "last": "q == # - 1"}


class NaNs(Writer):
    """A form that takes a NaN depends on the order, unless the values are all NaNs or all numbers."""

    def extreme(self, forms, op, target, value):
        form = self.pick(*forms)
        form = form if op == "max" else form.translate(_MIRRORED).replace("fmax", "fmin")
        return form.replace("V", "\0").replace("S", target).replace("\0", value)

    def test(self):
        limit = self.pick("0", "y[i]", "y[i]", "x[i]", "1000", "INFINITY", "DBL_MAX", "-FLT_MAX")
        test = f"x[i] {self.pick('<', '>', '<=', '>=', '==', '!=')} {limit}"
        return self.pick(test, f"!({test})", f"!({test})", "isnan(x[i])", "!isfinite(x[i])", "x[i] > 1000")

    def reduction(self, name, type, is_uniform):
        """Its type, first value, operator and statement."""
        form = self.pick("extreme", "extreme", "extreme", "flag", "flag", "count", "sum")
        if form == "extreme":
            op, value = self.pick("max", "min"), self.pick("x[i]", "x[i]", "-x[i]", "fabs(x[i])")
            first = self.pick("0", "0", "NAN", "INFINITY", "-INFINITY", "FLT_MAX", "-FLT_MAX")
            forms = SKIPS_NAN + TAKES_NAN * 2 * is_uniform
            type = "double" if "fabs" in value else type
            return type, first, op, self.extreme(forms, op, name, value)
        if form == "flag":
            op = self.pick("||", "&&")
            statement = self.pick(
                *[f"if ({self.test()}) {name} = {int(op == '||')};"] * 2,
                f"{name} = {name} {op} {self.test()};",
                f"{name} = {name} {op} x[i];",
                f"if ({self.test()}) {name} = {name} {op} y[i] > 0;",
            )
            return self.pick("int", "int", "char", "long"), self.pick("0", "1", "5", "-1"), op, statement
        if form == "count":
            return "int", "3", "+", f"{name} += {self.test()};"
        return "double", "0.5", "+", f"{self.pick('', f'if ({self.test()}) ')}{name} += x[i];"

    def store(self, type):
        op = self.pick("max", "min")
        if self.one_in(2):
            values = ("x[i] - x[i]", "x[i] * 0", "fmin(x[i], y[i])", f"{self.test()} ? x[i] : y[i]")
            self.emit(f"out[i] = {self.pick(*values)};")
        else:  # no clause names it, so it keeps its order
            self.emit(f"{type} best = {self.pick('y[i]', 'x[i]', '-INFINITY')};")
            with self.block(f"for (int j = 0; j < {self.pick('n', '9', 'i')}; j++)"):
                self.emit(self.extreme(SKIPS_NAN + TAKES_NAN, op, "best", "x[j]"))
            self.emit("out[i] = best;")

    def write(self):
        type, nans, size = self.pick("double", "float"), self.pick(*NANS, "all"), self.pick(9, 100, 700)
        names = ["r", "s", "t"][: self.pick(1, 2, 3)]
        reductions = {name: self.reduction(name, type, nans in ("none", "all")) for name in names}
        with self.block(f"static void kernel_@(int n, const {type} *x, const {type} *y, {type} *out)"):
            self.emit(*(f"{each[0]} {name} = {each[1]};" for name, each in reductions.items()))
            self.kernel(*(f'reduce({name}, "{each[2]}")' for name, each in reductions.items()))
            with self.block("for (int i = 0; i < n; i++)"):
                self.emit(*(each[3] for each in reductions.values()))
                if self.one_in(2):
                    self.store(type)
            self.emit(*(show(each[0], name) for name, each in reductions.items()))
        other = self.pick(
            "x[q]", "x[q]", "draw() % 9 ? x[q] : INFINITY", "draw() % 9 ? x[q] : x[q] * INFINITY"
        )
        other = "x[q]" if nans == "none" and "*" in other else other
        where = NANS[nans].replace("#", str(size))
        setup = f"for (int q = 0; q < {size}; q++) x[q] = {where} ? NAN : {other};"
        with self.main(setup, x=(type, size), y=(type, size), out=(type, size)):
            self.emit(*(f"kernel_@({n}, x, y, out);" for n in (size, self.pick(0, 1, size - 1))))


class Atomics(Writer):
    """Updates that do not commute, alone or with each other, must keep their order or be refused."""

    COMMUTING = (("X += V;", "X -= V;", "X++;", "X = V + X;"), ("X ^= V;",), ("X |= V;",), ("X *= V | 1;",))
    ORDERED = (
        "X = X * 31 + V;",
        "X = V - X;",
        "X = (X ^ V) * 5;",
        "X = X / 2 + V;",
        "X = X << 1 ^ V;",
        "X = V;",
    )

    def updates(self, type):
        """The statements, and the C for a value."""
        if type in ("float", "double"):
            tiny = f"(i % 3) * {'0x1p-149f' if type == 'float' else '0x1p-1074'}"
            return self.some(("X += V;", "X -= V;"), 1, 2), self.pick(tiny, f"({type}){self.exact()}")
        value = f"({'unsigned long' if 'long' in type else 'unsigned'})({self.pick('i', self.integer(1))})"
        form = self.pick("commuting", "ordered", "mixed")
        if form == "commuting":
            return self.some(self.pick(*self.COMMUTING), 1, 2), value
        self.refusal = "atomic"
        if form == "ordered":
            return [self.pick(*self.ORDERED)], value
        return [self.pick(*group) for group in self.some(self.COMMUTING, 2)], value

    def write(self):
        type = self.pick(
            *["unsigned", "unsigned long"] * 2, "unsigned short", "unsigned char", "float", "double"
        )
        size, bins = self.pick(300, 5000, 300_000, 300_000), self.pick(1, 4, 64, 5000)
        self.scope = [Value("i", "int", 0, size), anything("x[i & 255]", "int")]
        statements, value = self.updates(type)
        self.emit(f"struct tally_@ {{ {type} first, second; }};")
        slot = self.pick(f"i % {bins}", f"mix(i) % {bins}", "0")
        target = self.pick(f"out[{slot}]", f"out[{slot}]", f"tally[{slot}].second")
        with self.block(f"static void kernel_@(int n, const int *x, {type} *out, struct tally_@ *tally)"):
            self.kernel()
            with self.block("for (int i = 0; i < n; i++)"):
                for statement in statements:
                    with self.block(self.pick("", "", f"if {self.condition(0)}")):
                        self.emit("#pragma nomp atomic", statement.replace("X", target).replace("V", value))
        zeroed = f"memset(out, 0, {2 * bins} * sizeof *out);" * ("0x1p" in value)
        with self.main(zeroed, x=("int", 256), out=(type, 2 * bins)):
            self.emit(f"kernel_@({size}, x, out, (void *)out);")
