"""Values that a kernel assigns and something else then reads, by a route that is easy to overlook."""

from generated.c_programs import Writer, show, show_array
from generated.c_values import Value, anything


class Scalars(Writer):
    def loop(self):
        return self.block("for (int i = 0; i < n; i++)", Value("i", "int", 0, 99), anything("x[i]", "int"))

    def sometimes(self):
        return self.pick("", "", "if (i == 3) ", "if (x[i] > 0) ")

    def last_value(self):
        """A scalar that the host certainly reads may be refused."""
        self.refusal = "`kept`"
        self.emit("int kept = 2, counts[8] = {0};")
        route = self.pick("pointer", "size", "range", "bound", "update", "branch")
        self.emit("const int *alias = &kept;" * (route == "pointer"))
        self.kernel()
        with self.loop():
            self.emit(f"{self.sometimes()}kept = 3 + ({self.integer(1)} & 3);", "out[i] += i;")
        if route == "range":
            self.kernel('reduce(counts[0, kept], "+")')
            with self.loop():
                self.emit("counts[i % 2]++;", "if (kept > 2) counts[2]++;" * self.one_in(2))
            self.emit(show_array("int", "counts", 8))
        elif route == "bound":
            self.kernel()
            self.emit("for (int i = 0; i < kept; i++) out[i] += 7;")
        elif route == "update":
            self.emit("#pragma nomp update(from: out[0, kept])", 'show_array("first", out, 2, 4, INTEGER);')
        else:
            read = {"pointer": "*alias", "size": "sizeof(char[kept])", "branch": "kept"}[route]
            self.emit(f"if (n > 1) {show('int', read)}")

    def two_names(self):
        """A mapped global, written through a pointer and read by its name, or the other way round."""
        self.refusal = "`total_"
        written, read = ("*counter", "total_@")[:: self.pick(1, -1)]
        self.emit("int *counter = &total_@;", "#pragma nomp update(to: counter[0, 1])")
        statements = [f"{self.sometimes()}{written} += {self.small()};", f"out[i] = {read};"]
        for group in self.pick([statements], [statements[::-1]], [statements[:1], statements[1:]]):
            self.kernel()
            with self.loop():
                self.emit(*group)
        self.emit("#pragma nomp update(from: counter[0, 1])", "#pragma nomp update(free: counter[0, 1])")
        self.emit(show("int", "total_@"))

    def flipped_buffers(self):
        self.refusal = "front|side"
        self.emit("struct { int side, *both[2], *front, *back; } pair = {0, {x, out}, x, out}, *p = &pair;")
        self.emit("#pragma nomp update(to: p[0, 1])")
        flip, source = self.pick(
            ("p->side = 1 - p->side;", "p->both[p->side][i]"),
            ("int *t = p->front; p->front = p->back; p->back = t;", "p->front[i]"),
        )
        self.kernel()
        self.emit(f"for (int i = 0; i < {self.pick(1, 2, 3)}; i++) {{ {flip} }}")
        self.kernel()
        with self.loop():
            self.emit(f"out[i] += {source} ^ {self.small()};")
        self.emit("#pragma nomp update(free: p[0, 1])")

    def large_local(self):
        """Each iteration has an array of its own that is too large for a work item's stack."""
        length = self.pick(3000, 20_000, 100_000)
        self.kernel()
        with self.loop():
            self.emit(f"unsigned work[{length}];")
            self.emit(
                f"for (int j = 0; j < {length}; j++) work[j] = j ? work[j - 1] * 3 + i : {self.small()};"
            )
            self.emit(f"out[i] = work[mix(i) % {length}] >> 1;")

    def after_a_dead_array(self):
        """Its variables lie where a function that has returned left an array mapped."""
        type = self.pick("int", "long", "double")
        self.emit(f"{type} sum = {self.pick(0, 1, 5)};")
        self.kernel('reduce(sum, "+")')
        with self.loop():
            self.emit(f"sum += {self.small()};")
        self.emit(show(type, "sum"))

    def write(self):
        bodies = (self.two_names, self.flipped_buffers, self.large_local, self.after_a_dead_array)
        body = self.pick(*[self.last_value] * 4, *bodies)
        leaves_mapping = body == self.after_a_dead_array
        self.emit("static int total_@ = 4;" * (body == self.two_names))
        if leaves_mapping:
            with self.block("static void leave_@(void)"):
                self.emit(f"int scratch[{self.pick(64, 200)}] = {{1}};", "#pragma nomp update(to: scratch)")
        with self.block("static void kernel_@(int n, int *x, int *out)"):
            body()
        with self.main(x=("int", 100), out=("int", 100)):
            self.emit("leave_@();" * leaves_mapping, f"kernel_@({self.pick(8, 40, 100)}, x, out);")
