"""Windows over a grid, with every kind of border, and offsets and weights from constant tables."""

import math

from generated.c_programs import Writer, show_array

BORDERS = {
    "wrap": "({at} + {n}) % {n}",
    "wrap_twice": "({at} + 2 * {n}) % {n}",
    "mask": "({at}) & ({n} - 1)",
    "remainder": "abs((int)(({at}) % {n}))",
    "clamp": "clamp({at}, 0, {n} - 1)",
    "choice": "((long)({at}) < 0 ? {n} - 1 : {at} >= {n} ? 0 : {at})",
    "skip": "({at})",
}


class Windows(Writer):
    def table(self, name, type, values):
        """Returns the declarations outside and inside the kernel, and a format for an entry."""
        place, entry = self.pick("file", "file", "extern", "local", "static"), f"{name}_@[{{}}]"
        shape, items = f"[{self.pick('', len(values))}]", ", ".join(map(str, values))
        if len(values) % 3 == 0 and self.one_in(3):
            shape, entry = f"[{len(values) // 3}][3]", f"{name}_@[{{0}} / 3][{{0}} % 3]"
        elif any(values) and self.one_in(4):
            shape = f"[{len(values)}]"
            items = ", ".join(f"[{k}] = {value}" for k, value in enumerate(values) if value)
        text = f"{'static ' * (place in ('file', 'static'))}const {type} {name}_@{shape} = {{{items}}};"
        return (text, "", entry) if place in ("file", "extern") else ("", text, entry)

    def write(self):
        type, counter = self.pick("unsigned char", "int", "float"), self.pick("int", "int", "long", "size_t")
        axes, border = "zyx"[-self.pick(1, 2, 2, 3) :], self.pick(*BORDERS, "wrap", "wrap")
        points, job = self.pick(2, 3, 5, 9), self.pick("sum", "sum", "sort", "rule")
        shapes = [self.shape(axes, border) for _ in range(3)]
        if is_fixed := self.one_in(4):
            shapes = shapes[:1]
        offsets = {axis: [self.pick(-1, -1, 0, 0, 1, 1, 2) for _ in range(points)] for axis in axes}
        tables = {
            axis: self.table(f"d{axis}", self.pick("int", "signed char"), offsets[axis]) for axis in axes
        }
        tables["w"] = self.table("w", self.pick("int", type), [self.pick(0, 1, 2, 3) for _ in range(points)])
        self.emit(*(outside for outside, _, _ in tables.values()))
        ends = {axis: f"({counter}){shapes[0][k]}" if is_fixed else f"n{axis}" for k, axis in enumerate(axes)}

        def flat(places):
            total = places[0]
            for axis, place in zip(axes[1:], places[1:], strict=True):
                total = f"({total}) * {ends[axis]} + ({place})"
            return total

        moved = {axis: f"{axis} + {tables[axis][2].format('q')}" for axis in axes}
        near = f"in[{flat([BORDERS[border].format(at=moved[axis], n=ends[axis]) for axis in axes])}]"
        if border == "skip":
            tests = (f"(long)({moved[axis]}) >= 0 && {moved[axis]} < {ends[axis]}" for axis in axes)
            near = f"({' && '.join(tests)} ? {near} : 0)"
        sizes, here = ", ".join(f"{counter} n{axis}" for axis in axes), flat(axes)
        with self.block(f"static void kernel_@({sizes}, const {type} *in, {type} *out)"):
            self.kernel()
            loops = (
                f"for ({counter} {axis} = {self.pick(0, 0, 0, 1)}; {axis} < {ends[axis]}; {axis}++)"
                for axis in axes
            )
            with self.block(" ".join(loops)):
                self.emit(*(inside for _, inside, _ in tables.values()))
                self.combine(job, type, points, near, tables["w"][2].format("q"), here)
        length = max(1, *map(math.prod, shapes))
        with self.main(**{"in": (type, length), "out": (type, length)}):
            for shape in shapes:
                self.emit(f"kernel_@({', '.join(map(str, shape))}, in, out);")
                self.emit(f"#pragma nomp update(from: out[0, {length}])")
                self.emit(show_array(type, "out", length))

    def shape(self, axes, border):
        """A mask that is no power of two less one stays inside too. One grid in eight is large."""
        rows = (64, 128, 8, 1, 37) if border == "mask" else (1, 2, 9, 33, 64, 70, 131)
        shape = [*(self.pick(1, 3, 8, 20) for _ in axes[1:]), self.pick(*rows)]
        shape[0] = (1 << 20) // math.prod(shape[1:]) + 1 if self.one_in(8) else shape[0]
        return shape

    def combine(self, job, type, points, near, weight, here):
        each = f"for (int q = 0; q < {points}; q++)"
        if job == "sum":
            self.emit("int sum = 0;", f"{each} sum += {weight} * {near};", f"out[{here}] = sum;")
        elif job == "rule":
            self.emit("int count = 0;", f"{each} count += {near} > 20;")
            self.emit(f"out[{here}] = count == 1 || (count == 2 && in[{here}] > 0);")
        else:
            self.emit(f"{type} p[{points}];", f"{each} p[q] = {near};")
            with self.block(f"{each} for (int r = q + 1; r < {points}; r++) if (p[r] < p[q])"):
                self.emit(f"{type} held = p[q];", "p[q] = p[r];", "p[r] = held;")
            self.emit(f"out[{here}] = p[{points // 2}];")


class Filters(Writer):
    """A radius that is a variable, with borders that are spelt as statements or in the window's bounds."""

    def along(self, axis, end):
        """A loop's heading, and the statements that give `{axis}1` its place."""
        near, every = f"{axis}1", f"for (int d{axis} = -r; d{axis} <= r; d{axis}++)"
        moved = f"int {near} = {axis} + d{axis};"
        low, high = f"({axis} > r ? {axis} - r : 0)", f"({axis} + r < {end} - 1 ? {axis} + r : {end} - 1)"
        return self.pick(
            (every, f"{moved} if ({near} < 0) {near} = 0; if ({near} >= {end}) {near} = {end} - 1;"),
            (every, f"{moved} if ({near} < 0) {near} += {end}; else if ({near} >= {end}) {near} -= {end};"),
            (
                every,
                f"int {near} = abs({axis} + d{axis}); if ({near} >= {end}) {near} = 2 * {end} - 2 - {near};",
            ),
            (every, f"{moved} if ({near} < 0 || {near} >= {end}) continue;"),
            (every, f"int {near} = ({axis} + d{axis} + {end}) % {end};"),
            (f"for (int {near} = {low}; {near} <= {high}; {near}++)", ""),
            (f"for (int {near} = {low}; {near} <= {axis}; {near}++)", ""),
        )

    def write(self):
        type, is_square = self.pick("unsigned char", "int", "float"), self.one_in(2)
        update = self.pick(
            "sum += pixel * (1 + x1 % 3);", "if (pixel > sum) sum = pixel;", "sum = sum / 2 + pixel;"
        )
        with self.block(f"static void kernel_@(int h, int w, int r, const {type} *in, {type} *out)"):
            self.kernel()
            with self.block("for (int y = 0; y < h; y++) for (int x = 0; x < w; x++)"):
                rows, columns = (
                    self.along("y", "h") if is_square else ("", "int y1 = y;"),
                    self.along("x", "w"),
                )
                self.emit("int sum = 0;")
                with self.block(rows[0]):
                    self.emit(rows[1])
                    with self.block(columns[0]):
                        self.emit(columns[1], "const int pixel = in[y1 * w + x1];", update)
                self.emit("out[y * w + x] = sum;")
        shapes = [(self.pick(8, 21, 600), self.pick(8, 33, 100, 300), self.pick(0, 1, 2, 3, 7)) for _ in "ab"]
        length = max(h * w for h, w, _ in shapes)
        with self.main(**{"in": (type, length), "out": (type, length)}):
            self.emit(*(f"kernel_@({h}, {w}, {r}, in, out);" for h, w, r in shapes))


class Pairs(Writer):
    """Each body meets all the others, but for itself or those beyond a cut-off."""

    def write(self):
        own, other = self.pick(("p[i].v[0]", "p[j].v[1]"), ("p[i].k", "p[j].k"), ("q[2 * i]", "q[j]"))
        skip = self.pick("", "j == i", "j == i", "i == j + 1", "j <= i", "j % 3 == 0")
        extra = self.pick("1", "p[j].tag", "q[j]", "p[i].v[1]", "q[i]", "(j + 9 < n ? q[j + 9] : 0)")
        with self.block(
            "static void kernel_@(int n, int m, const struct cell *p, const int *q, double *out)"
        ):
            self.kernel()
            with self.block("for (int i = 0; i < n; i++)"):
                self.emit("double sum = 0;")
                with self.block(f"for (int j = 0; j < {self.pick('n', 'm')}; j++)"):
                    self.emit(f"if ({skip}) continue;" * bool(skip), f"double gap = {own} - {other};")
                    with self.block(self.pick("", "if (gap * gap < 900)", "if (gap * gap < 900)")):
                        self.emit("gap *= 2;", f"sum += gap * {extra};")
                self.emit("out[i] += sum;")
        n = self.pick(17, 100, 700)
        with self.main(p=("struct cell", n), q=("int", 2 * n), out=("double", n)):
            self.emit(f"kernel_@({n}, {n - 3}, p, q, out);")
            self.emit(f"kernel_@({self.pick(0, 1, 2)}, {self.pick(0, 1, 2)}, p, q, out);")
