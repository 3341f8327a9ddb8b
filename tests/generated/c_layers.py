"""Convolutions, and sums over lists of neighbours. The values are small integers, so every sum is exact."""

from generated.c_programs import Writer


class Layers(Writer):
    """Layers of filters in any order of loops, some with a border of zeros or of repeated pixels."""

    def term(self, target, border, stride):
        y, x = f"(y * {stride} + p - {self.reach})", f"(x * {stride} + q - {self.reach})"
        is_inside = f"{y} >= 0 && {y} < h && {x} >= 0 && {x} < w"
        if border == "clamp":
            y, x = f"clamp({y}, 0, h - 1)", f"clamp({x}, 0, w - 1)"
        pixel = f"in[((b * depth + c) * h + {y}) * w + {x}]"
        weight = f"weights[((f * depth + c) * {self.side} + p) * {self.side} + q]"
        if border == "skip":
            return f"if ({is_inside}) {target} += {pixel} * {weight};"
        return f"{target} += {f'({is_inside} ? {pixel} : 0)' if border == 'zero' else pixel} * {weight};"

    def write(self):
        type, self.side = self.pick("float", "float", "double", "int"), self.pick(3, 3, 3, 2, 5)
        border, stride = self.pick("none", "none", "skip", "zero", "clamp"), self.pick(1, 1, 1, 2)
        self.reach = 0 if border == "none" else self.side // 2
        ends = {"b": "images", "f": "filters", "y": "rows", "x": "columns", "c": "depth"}
        ends |= dict.fromkeys("pq", self.side)

        def loops(order):
            return " ".join(f"for (int {each} = 0; {each} < {ends[each]}; {each}++)" for each in order)

        sizes = ", ".join(
            f"int {name}" for name in ["images", "filters", "rows", "columns", "depth", "h", "w"]
        )
        out = "out[((b * filters + f) * rows + y) * columns + x]"
        with self.block(
            f"static void kernel_@({sizes}, const {type} *in, const {type} *weights, {type} *out)"
        ):
            self.kernel()
            if self.one_in(3):
                self.emit(loops(self.pick("bfcpqyx", "bcfyxpq", "byxfcpq")), self.term(out, border, stride))
            else:
                with self.block(loops(self.pick("bfyx", "bfyx", "fbyx", "byxf"))):
                    self.emit(
                        f"{type} sum = {self.pick('0', 'f', out)};", loops(self.pick("cpq", "cpq", "pqc"))
                    )
                    self.emit(
                        self.term("sum", border, stride), f"{out} = {self.pick('sum', 'sum > 0 ? sum : 0')};"
                    )
        images, filters, depth = self.pick(1, 2), self.pick(32, 35, 70), self.pick(3, 8, 13)
        rows, columns = self.pick(1, 8, 11, 17), self.pick(32, 37, 50)
        h, w = (each * stride + (self.side - 1) * (border == "none") for each in (rows, columns))
        arrays = {"in": images * depth * h * w, "weights": filters * depth * self.side**2}
        arrays["out"] = images * filters * rows * columns
        with self.main(**{name: (type, length) for name, length in arrays.items()}):
            self.emit(
                f"kernel_@({images}, {filters}, {rows}, {columns}, {depth}, {h}, {w}, in, weights, out);"
            )


class Neighbours(Writer):
    """Each iteration adds to its own few elements, and may add to those of its neighbours."""

    def write(self):
        type, width = self.pick("double", "double", "long", "unsigned"), self.pick(1, 1, 3)
        is_atomic, is_dense = self.one_in(3), self.one_in(3)
        entries = (
            self.pick("0; k < m", "0; k < m", "1; k < m - 1") if is_dense else "first[i]; k < first[i + 1]"
        )
        near = self.pick("x[to[k]]", "x[to[k]] * x[k]", f"x[to[k] + {self.pick('d', 'i % 2')}]", "x[j]")
        near = self.pick(near, near, f"floor({near} / 4)") if type == "double" else near
        own = f"y[{self.pick('i', 'i', 'i + 1')} * {width} + d]"
        with self.block(
            f"static void kernel_@(int n, int m, const int *first, const int *to, {type} *x, {type} *y)"
        ):
            self.kernel()
            with self.block("for (int i = 0; i < n; i++)"):
                if not is_atomic and self.one_in(3):
                    self.emit(f"for (int d = 0; d < {width}; d++) {own} = i;")
                with self.block(f"for (int k = {entries}; k++)"):
                    self.emit("const int j = to[k];", self.pick("", "", "", "if (j % 5 == 0) continue;"))
                    guard = self.pick("", "", "", "if (j > i) ")
                    with self.block(f"{guard}for (int d = 0; d < {width}; d++)"):
                        atomic = "#pragma nomp atomic" * is_atomic
                        self.emit(atomic, f"{own} += {near} * (i % 7 + d);")
                        self.emit(atomic, f"y[j * {width} + d] -= {near};" * is_atomic)
                        self.emit(f"y[i * {width}] -= 1;" * (not is_atomic and self.one_in(4)))
        n, m = self.pick(40, 1500, 3000), self.pick(0, 9, 900, 900)
        setup = (
            "first[0] = 0;",
            f"for (int q = 0; q < {n}; q++) first[q + 1] = first[q] + (q % 5 ? draw() & 15 : 0);",
            f"for (int q = 0; q < {16 * n + m}; q++) to[q] = mix(q) % {n};",
        )
        arrays = {"first": ("int", n + 1), "to": ("int", 16 * n + m), "x": (type, 16 * n + m)}
        with self.main(*setup, **arrays, y=(type, width * (n + 1))):
            self.emit(
                f"kernel_@({n}, {m}, first, to, x, y);",
                f"kernel_@({self.pick(0, 1, n - 1)}, {m}, first, to, x, y);",
            )
