"""Mappings that fit a non-rectangular nest exactly, or miss some of what it touches.

Bounds, guards and subscripts are at once C and Python, so the elements touched are found by running the nest.
"""

from generated.c_programs import Writer, make, show_array

SIZE = 2400
RANGES = (
    ("0", "i + 1"),
    ("0", "i"),
    ("i", "n"),
    ("i", "i + 3"),
    ("0", "n - i"),
    ("i / 2", "i + 1"),
    ("0", "n"),
)
GUARDS = ("1", "1", "1", "i + j < n", "j % 2 == 0", "i != j", "j > 0", "(i + j) % 3 == 1")
READS = ("j", "j + 1", "i + j", "i * n + j", "j * n + i", "i * (i + 1) / 2 + j", "2 * j + 5", "n + i - j + 2")
WRITES = ("i * 40 + j", "j * 40 + i", "i * (n + 3) + j", "i + 2")


def evaluate(text, **values):
    return eval(text.replace("/", "//"), {}, values)


class Mappings(Writer):
    def touched(self, subscript):
        first, bound = self.range
        return [
            evaluate(subscript, i=i, j=j, n=self.size)
            for i in range(self.size)
            for j in range(evaluate(first, i=i, n=self.size), evaluate(bound, i=i, n=self.size), self.step)
            if evaluate(self.guard, i=i, j=j, n=self.size)
        ]

    def pieces(self, name, subscript, fit):
        """The ranges to map, each as its base pointer and its text."""
        touched = self.touched(subscript) or [0]
        low, end = min(touched), max(touched) + 1
        middle = (low + end) // 2
        if fit in ("short", "late", "gap", "two pointers") and end - low > 3:
            self.refusal = rf"`{name}[`\[]"
        else:
            fit = "halves" if fit == "halves" and end - low > 1 else "tight"
        if fit == "two pointers":
            self.emit(f"{self.type} *upper = {name} + {middle};")
            return [f"{name}[{low}, {middle}]", f"upper[0, {end - middle}]"]
        ranges = {
            "tight": [(low, end)],
            "halves": [(middle, end), (low, middle)],
            "short": [(low, end - self.pick(1, 1, 2))],
            "late": [(low + 1, end)],
            "gap": [(low, middle), (middle + 1, end)],
        }[fit]
        return [f"{name}[{start}, {stop}]" for start, stop in ranges]

    def write(self):
        self.type, self.size = self.pick("int", "double", "long"), self.pick(5, 12, 30)
        self.range, self.guard, self.step = self.pick(*RANGES), self.pick(*GUARDS), self.pick(1, 1, 1, 2)
        subscripts = {"source": self.pick(*READS), "target": self.pick(*WRITES)}
        with self.block(f"static void kernel_@(int n, const {self.type} *source, {self.type} *target)"):
            self.kernel()
            inner = f"for (int j = {self.range[0]}; j < {self.range[1]}; j += {self.step})"
            with self.block(f"for (int i = 0; i < n; i++) {inner}"):
                source, target = (f"{name}[{subscript}]" for name, subscript in subscripts.items())
                statement = f"{target} += {source} + {self.pick(0, 1, 7)};"
                self.emit(statement if self.guard == "1" else f"if ({self.guard}) {statement}")
        with self.block("static void program_@(void)"):
            self.emit(*(make(self.type, name, SIZE) for name in subscripts))
            odd = self.pick("source", "source", "target")
            fit = self.pick("tight", "tight", "halves", "short", "short", "late", "gap", "two pointers")
            ranges = [
                piece
                for name, subscript in subscripts.items()
                for piece in self.pieces(name, subscript, fit if name == odd else "tight")
            ]
            self.emit(*(f"#pragma nomp update(to: {piece})" for piece in ranges))
            self.emit(
                f"kernel_@({self.size}, source, target);", f"#pragma nomp update(from: {', '.join(ranges)})"
            )
            self.emit(show_array(self.type, "target", SIZE))
