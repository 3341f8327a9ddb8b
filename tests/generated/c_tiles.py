"""Products, stencils and row sums under recipes shaped for a GPU, with random tiles and ragged sizes.

The data are small integers, so sums are exact in any order. The recipes are legal, so they must run, unless
the output overlaps an input.
"""

from generated.c_programs import RECIPE_REFUSAL, Writer, annotation

LD = 80


class Tiles(Writer):
    def spread(self, *loops):
        """Split the loops, last first, over the axes of groups and items. An item may take several points."""
        order = {"group": [], "item": [], "point": []}
        maps = []
        axes = self.pick((0, 1), (0, 1), (1, 0)) if loops[1:] else (0,)
        for loop, axis in zip(loops[::-1], axes, strict=True):
            items, points = self.pick(4, 8, 16, 3, 5), self.pick(1, 1, 2, 3)
            inner = "item" if points == 1 else "share"
            self.steps.append(f"split({loop}, {items * points}) -> {loop}_group, {loop}_{inner}")
            if points > 1:
                halves = self.pick((points, "item", "point"), (items, "point", "item"))
                self.steps.append(
                    f"split({loop}_share, {halves[0]}) -> {loop}_{halves[1]}, {loop}_{halves[2]}"
                )
            for level in ("group", "item", "point")[: 2 + (points > 1)]:
                order[level].insert(0, f"{loop}_{level}")
            maps += [f"map({loop}_group, group[{axis}])", f"map({loop}_item, local[{axis}])"]
        return order, maps + [f"unroll({loop})" for loop in order["point"] if self.one_in(2)]

    def reorder(self, *loops):
        self.steps.append(f"reorder({', '.join(loops)})")

    def cache(self, arrays, at, may_load_ahead):
        for array in self.some(arrays, 0, 1, 1, 2, 2):
            ahead = ", ahead=true" * (may_load_ahead and self.one_in(2))
            self.steps.append(f"cache({array}, local, at={at}{ahead})")

    def matrix(self, name, row, column):
        row, column = (row, column)[:: self.pick(1, 1, -1)]
        return f"{name}[({row}) * ld + {column}]"

    def product(self):
        a, b = self.matrix("a", "i", self.pick("k", "k", "k + 1")), self.matrix("b", "k", "j")
        with self.block("for (int i = 0; i < n; i++) for (int j = 0; j < m; j++)"):
            term = self.pick(f"{a} * {b}", f"{a} * {b}", f"{a} - {b}", f"{a} > {b} ? 1 : k")
            if self.one_in(3):
                self.emit(f"for (int k = 0; k < p; k++) c[i * ld + j] += {term};")
            else:
                self.emit(f"{self.type} sum = {self.pick('0', 'c[i * ld + j]', 'i')};")
                self.emit(f"for (int k = 0; k < p; k++) {self.pick('', '', 'if (k <= i) ')}sum += {term};")
                self.emit(f"{self.pick('', '', 'if (j <= i) ')}c[i * ld + j] = sum;")
        order, maps = self.spread("i", "j")
        self.steps.append(f"split(k, {self.pick(4, 8, 5)}) -> k_block, k_point")
        self.reorder(*order["group"], "k_block", *order["item"], "k_point", *order["point"])
        self.steps += maps
        self.cache("ab", "k_block", may_load_ahead=True)
        return "ijk", "ab"

    def stencil(self):
        reach = self.pick(1, 1, 2)
        shifts = [(y, x) for y in range(-reach, reach + 1) for x in range(-reach, reach + 1)]
        is_guarded = self.one_in(2)
        first, inset = (0, "") if is_guarded else (reach, f" - {reach}")
        terms = [self.matrix("b", "i", "j")]
        for y, x in self.some(shifts, 2, 3, 5):
            term = f"a[(i + {y}) * ld + j + {x}]"
            inside = f"i + {y} >= 0 && i + {y} < n && j + {x} >= 0 && j + {x} < m"
            terms.append(f"({inside} ? {term} : 1)" if is_guarded else term)
        with self.block(f"for (int i = {first}; i < n{inset}; i++) for (int j = {first}; j < m{inset}; j++)"):
            self.emit(f"c[i * ld + j] {self.pick('=', '+=')} {' + '.join(terms)};")
        order, maps = self.spread("i", "j")
        self.reorder(*order["group"], *order["item"], *order["point"])
        self.steps += maps
        self.cache("ab", "j_group", may_load_ahead=False)
        return "ij", "ab"

    def row_sums(self, first, bound, term):
        with self.block("for (int i = 0; i < n; i++)"):
            self.emit(f"{self.type} sum = {self.pick('0', '1', 'c[i]')};")
            self.emit(
                f"for (int k = {first}; k < {bound}; k++) {self.pick('', '', 'if (k % 3) ')}sum += {term};"
            )
            self.emit(f"c[i] = sum{self.pick('', ' + i')};")

    def walked_rows(self):
        self.row_sums("0", "p", f"{self.matrix('a', 'i', 'k')} * b[k]")
        self.steps += [
            f"split(i, {self.pick(8, 32, 5)}) -> block, row",
            f"split(k, {self.pick(4, 16, 7)}) -> turn, point",
        ]
        self.steps += ["map(block, group[0])", "map(row, local[0])"]
        self.cache("ab", "turn", may_load_ahead=True)
        self.steps += [f"pad(row, {self.pick(16, 64, 7)})"] * self.one_in(2)
        return "ik", "ab"

    def shared_rows(self):
        """Several items share each row's sum. Rows of stored length may be separated into short and long."""
        is_stored = not self.one_in(3)
        if is_stored:
            self.row_sums("start[i]", "start[i + 1]", self.pick("a[k]", "a[k] * b[(int)a[k] & 63]"))
        else:
            self.row_sums(self.pick("0", "i"), "p", f"{self.matrix('a', 'i', 'k')} * b[k]")
        lanes, members = self.pick(2, 4, 8, 3), self.pick(1, 4, 8, 5)
        self.steps += ["reduce(k)", f"split(i, {members}) -> block, member"]
        if is_stored and self.one_in(2):
            self.steps += [
                f"separate(member, k, {self.pick(1, 6, 20)}) -> long_row, long_k",
                f"split(long_k, {members * lanes}) -> long_turn, long_item",
                f"split(long_item, {lanes}) -> long_member, long_lane",
                "reorder(long_member, long_lane, long_turn)",
                "map(long_lane, local[0]); map(long_member, local[1])",
            ]
        self.steps += [f"split(k, {lanes}) -> turn, lane", self.pick("", "reorder(lane, turn)")]
        self.steps.append("map(block, group[0]); map(lane, local[0]); map(member, local[1])")
        return "ik", ""

    def write(self):
        self.type, self.steps = self.pick("int", "long", "float", "double"), []
        arrays = f"const {self.type} *a, const {self.type} *b, {self.type} *c"
        with self.block(f"static void kernel_@(int n, int m, int p, int ld, const int *start, {arrays})"):
            self.kernel()
            pragma = len(self.lines) - 1
            nest = self.pick(
                self.product, self.stencil, self.stencil, self.walked_rows, *[self.shared_rows] * 2
            )
            self.recipe, clause = annotation(*nest(), filter(None, self.steps))
            self.lines[pragma] += f" {clause}"
        length = "draw() & (q % 7 ? 7 : 63)"
        starts = f"start[0] = 0; for (int q = 0; q < {LD}; q++) start[q + 1] = start[q] + ({length});"
        matrices = dict.fromkeys("abc", (self.type, LD * LD))
        with self.main(starts, start=("int", LD + 1), **matrices):
            is_in_place = nest == self.stencil and self.one_in(6)
            self.refusal = RECIPE_REFUSAL * is_in_place
            sizes = ", ".join(str(self.pick(70, 64, 48, 33, 17, 16, 7, 1)) for _ in "nmp")
            self.emit(f"kernel_@({sizes}, {LD}, start, a, b, {'a' if is_in_place else 'c'});")
