"""Sweeps under random runs of loopy's transforms. Many of the recipes are illegal, and must be refused.

A sweep may update its input, stand in a time loop, have statements beside its loops,
test its edges, and stop early.
"""

from generated.c_programs import RECIPE_REFUSAL, Writer, annotation

LD = 40


class Transformed(Writer):
    def element(self, array, reach=1):
        y, x = (self.pick(0, 0, *range(-reach, reach + 1)) for _ in "yx")
        if self.one_in(12):
            return f"{array}[(i - 1) * ld + j - (at[i] & 1)]"
        element = f"{array}[(i + {y}) * ld + j + {x}]"
        if self.is_guarded:
            return f"(i + {y} >= 2 && j + {x} < m - 2 ? {element} : 3)"
        return element

    def point(self):
        function = self.pick("{0}", "{0} % 7", "labs({0})").format
        terms = [function(self.element("a")) for _ in range(self.pick(1, 2, 3))]
        terms += [self.element("c")] * self.one_in(4) + ["b[j]"]
        self.emit(f"long first = {terms.pop(0)};", "long v = first;")
        for term in terms:
            self.emit(f"{self.pick('', '', 'if (j > i) ', 'if (at[j] & 1) ')}v += {term};")
        if self.has_window:
            self.emit(f"for (int k = 0; k < 3; k++) v += {function('a[i * ld + j + k - 1]')};")
        target = self.pick(*["c[i * ld + j]"] * 9, "c[i]", "c[j]")
        self.beside("if (at[j] % 7 == 0) break;", "if (v % 3 == 0) continue;", "c[i * ld + 30] = j;")
        self.emit("a[i * ld + j] = v % 100;" * self.one_in(10))
        self.emit(f"{self.pick('', '', '', 'if (v & 1) ')}{target} {self.pick('=', '=', '+=')} v % 1000;")

    def beside(self, *statements):
        self.emit(self.pick(*statements) * self.one_in(5))

    def sweep(self):
        with self.block(f"for (int i = {self.pick(1, 2)}; i < n - 1; i++)"):
            self.beside("b[i] = i;", "c[i * ld] = a[i * ld + 1];", "a[i * ld + 1] += 1;")
            stop = self.pick("m - 1", "m - 1", "m - 1", "i", "9")
            with self.block(f"{self.pick(*[''] * 7, 'if (at[i] & 1) ')}for (int j = 1; j < {stop}; j++)"):
                self.point()
            self.beside("b[i + 32] = c[i * ld + 2];", "c[i * ld + 1] += 1;", "if (at[i] % 7 == 0) break;")

    def split(self, loop, axis):
        tags = self.pick(
            f", outer_tag=group[{axis}], inner_tag=local[{axis}]",
            f", outer_tag=group[{axis}]",
            ', inner_tag="unr"',
            "",
        )
        self.steps.append(f"loopy.split_iname({loop}, {self.pick(2, 4, 5)}{tags}) -> {loop}_tile, {loop}_in")
        return [f"{loop}_tile", f"{loop}_in"]

    def transforms(self):
        loops = self.pick("j", "i", "ji", "ji")
        names = [name for axis, loop in enumerate(loops) for name in self.split(loop, axis)]
        names += [loop for loop in "ij" if loop not in loops]
        swept = [name for name in names if not name.endswith("_tile") and not self.one_in(4)]
        swept = f"[{', '.join(swept + ['k'] * self.has_window)}]"
        box = f"fetch_bounding_box=true{self.pick('', '', ', temporary_address_space=local')}"
        self.steps += self.some(
            [
                f"loopy.prioritize_loops([{', '.join(self.some(names, 2, 3, 4))}])",
                f"loopy.add_prefetch({self.pick(*'aaac')}, {swept}, {box})",
                f"loopy.precompute(a, {swept}, {box})",
                f"loopy.buffer_array(c, {self.pick('[]', swept)})",
                'loopy.assignment_to_subst("first")',
            ],
            *(0, 1, 1, 1, 1, 2),
        )
        # Some of these match the statements of a copy, and part it from its uses.
        part = self.pick("writes:b", "writes:c", "writes:c", "reads:a", "reads:c", "writes:v")
        if self.one_in(4):
            self.steps.append(f'loopy.duplicate_inames({self.pick(*names)}, "{part}")')

    def write(self):
        self.steps, self.is_guarded, self.has_window = [], self.one_in(3), self.one_in(5)
        self.transforms()
        self.recipe, clause = annotation("ij" + "k" * self.has_window, "abc", self.steps)
        self.refusal = RECIPE_REFUSAL
        with self.block("static void kernel_@(int n, int m, int ld, long *a, long *b, long *c, int *at)"):
            self.kernel(clause)
            if self.one_in(4):
                with self.block("for (int t = 0; t < 2; t++)"):
                    self.emit("b[70] += c[0] & 1;" * self.one_in(3))
                    self.sweep()
            else:
                self.sweep()
        grid = ("long", LD * LD)
        with self.main(a=grid, b=("long", 2 * LD), c=grid, at=("int", LD)):
            self.emit(f"kernel_@({self.pick(18, 13, 23)}, {self.pick(18, 11, 21)}, {LD}, a, b, c, at);")


class Reordered(Transformed):
    """One dependence of any direction, under every order of the parts of its loops."""

    def sweep(self):
        y, x = self.pick((-1, -1), (-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (-2, -2), (1, 1))
        with self.block("for (int i = 2; i < 17; i++) for (int j = 2; j < 15; j++)"):
            self.emit(f"c[i * ld + j] = (c[(i + {y}) * ld + j + {x}] * 3 + a[i] + b[j]) % 1000;")

    def parts(self, loop, axis):
        kind = self.pick("whole", "split", "split", "reversed")
        if kind == "reversed":
            self.steps.append(f'loopy.affine_map_inames({loop}, "{loop}_back", "{loop}_back = -{loop}")')
            return [f'"{loop}_back"']
        return self.split(loop, axis) if kind == "split" else [loop]

    def transforms(self):
        self.has_window = False
        names = [name for axis, loop in enumerate("ji") for name in self.parts(loop, axis)]
        self.steps.append(f"loopy.prioritize_loops([{', '.join(self.some(names, len(names)))}])")
