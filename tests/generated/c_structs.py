"""Arrays of structs with random layouts: members, member arrays, bit-fields, and copies."""

from generated.c_programs import Writer, show
from generated.c_values import FLOATS, TYPES, Value, anything

WIDTH = 40


class Structs(Writer):
    def define(self):
        """Declare the structs, and list the scalar members with their types."""
        inner = {name: self.pick(*TYPES) for name in ("lo", "hi")}
        outer = {name: self.pick(*TYPES) for name in self.some("pqr", 1, 2, 3)}
        fields = [f"{type} {name};" for name, type in outer.items()]
        fields += [f"unsigned cell[{2 * WIDTH}];", "struct part_@ part;"]
        if self.one_in(3):
            fields.append(f"unsigned small : {self.pick(1, 3, 9)}, wide : {self.pick(7, 20)};")
            outer |= {"small": "unsigned short", "wide": "unsigned"}
        self.random.shuffle(fields)
        self.emit(f"struct part_@ {{ {inner['lo']} lo; {inner['hi']} hi; }};")
        self.emit(
            f"struct {self.pick('', '', '', '__attribute__((packed)) ')}record_@ {{ {' '.join(fields)} }};"
        )
        self.members = outer | {f"part.{name}": type for name, type in inner.items()}

    def values(self, owner):
        """What expressions may read. A bit-field promotes to int, so it is converted first."""
        return [anything(f"({type}){owner}{name}", type) for name, type in self.members.items()]

    def assign(self, owner):
        name = self.pick(*self.members)
        self.emit(f"{owner}{name} = {self.of_type(self.members[name], self.pick(1, 2))};")

    def member(self):
        self.assign(self.pick("a[i].", "a[i].", "(a + i)->", "a[i + 1]."))

    def window(self):
        target = f"a[i].cell[{self.pick('j', 'j + k', 'j + k', f'{WIDTH} - 1 - j + k')}]"
        source = self.pick(target, target, "a[i].cell[j + 1]", "b[i].cell[j + k]", f"a[i].cell[{WIDTH} + j]")
        with self.block(f"for (int k = 0; k < {self.pick('m', 3)}; k++) for (int j = 0; j < m; j++)"):
            self.emit(f"{target} = {source} * 3 + j;")

    def copy(self):
        source, part = self.pick("b[i]", "b[n - 1 - i]", "a[i + 1]", "a[0]", "given"), self.pick("", ".part")
        self.emit(f"a[i]{part} = {source}{part};")

    def through_local(self):
        with self.block("", *self.values("t.")):
            self.emit(f"struct record_@ t = {self.pick('a[i]', 'b[i]', 'given')};")
            self.assign("t.")
            self.emit(self.pick("", f"t.cell[i % {WIDTH}] += i;", "a[i].part = b[i].part;"))
            self.emit(self.pick("a[i] = t;", "a[i].part = t.part;", f"a[i].cell[1] += t.cell[i % {WIDTH}];"))

    def keep_last(self):
        """The host reads it afterwards, by name or through a pointer to a member."""
        self.emit(
            f"{self.pick('', f'if {self.condition(0)} ')}last{(part := self.pick('', '.part'))} = a[i]{part};"
        )

    def each_member(self, owner, action):
        return " ".join(action(f"{owner}{name}", type) for name, type in self.members.items())

    def write(self):
        self.define()
        size = self.pick(3, 20, 70)
        parameters = "int n, int m, struct record_@ *a, const struct record_@ *b, struct record_@ given"
        with self.block(f"static void kernel_@({parameters})"):
            self.emit("struct record_@ last = {0};", "const char *bytes = (const char *)last.cell;")
            self.kernel()
            values = [*self.values("a[i]."), *self.values("b[i]."), *self.values("given.")]
            with self.block("for (int i = 0; i < n; i++)", Value("i", "int", 0, size), *values):
                kinds = (self.member, self.window, self.window, self.copy, self.through_local, self.keep_last)
                for statement in self.some(kinds, 1, 1, 2):
                    statement()
            name = self.pick(*self.members)
            self.emit(self.pick(show("int", "bytes[4]"), show(self.members[name], f"last.{name}")))
        with self.block("static void program_@(void)"):
            total = 2 * size + 2
            self.emit(f"struct record_@ *all = calloc({total}, sizeof *all);")
            with self.block(f"for (int q = 0; q < {total}; q++)"):
                self.emit(self.each_member("all[q].", lambda member, _: f"{member} = draw();"))
                self.emit(f"for (int j = 0; j < {2 * WIDTH}; j++) all[q].cell[j] = draw();")
            self.emit(f"#pragma nomp update(to: all[0, {total}])")
            other = self.pick(size + 1, size + 1, size + 1, 0, 1)
            self.emit(f"kernel_@({size}, {self.pick(WIDTH, 33, 8)}, all, all + {other}, all[{total - 1}]);")
            self.emit(*(f"#pragma nomp update({way}: all[0, {total}])" for way in ("from", "free")))
            with self.block(f"for (int q = 0; q < {total}; q++)"):
                self.emit(self.each_member("all[q].", digest))
                self.emit(f"for (int j = 0; j < {2 * WIDTH}; j++) digest_integer(all[q].cell[j]);")
            self.emit('show_digest("all");')


def digest(member, type):
    return f"digest_{'real' if type in FLOATS else 'integer'}({member});"
