"""Several kernels with host code and transfers between them, in nomp's pragmas, OpenACC and OpenMP.

The writer tracks which copies of each variable are current, and moves one only when a step needs it. So a
program is right by its dialect's specification, and a copy that nomp takes from the wrong side shows.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from generated.c_programs import Writer, make, show, show_array
from generated.c_values import Value, anything

HOST, DEVICE = "host", "device"
FIELDS = {"norm": "double", "hits": "long", "mask": "unsigned"}


@dataclass(eq=False)
class Variable:
    """An array if it has a `length`. `current` holds the sides whose copy is up to date."""

    name: str
    type: str
    length: int = 0
    is_declared: bool = False
    is_mapped: bool = False
    current: set = field(default_factory=lambda: {HOST})

    @property
    def is_scalar(self):
        return not self.length and "struct" not in self.type


class Pipeline(Writer):
    """A dialect supplies `move(direction, variable)`, `launch(reads, writes, reductions)` and `ATOMIC`."""

    def declare(self):
        self.size = self.pick(8, 100, 100, 1000)
        self.arrays = [
            Variable(f"{name}_@", self.pick("unsigned", "int", "double", "float"), self.size)
            for name in "abc"
        ]
        self.scalars = [Variable("sum", "double"), Variable("count", "long")]
        self.record = Variable("record", "struct record_@")
        self.variables = [*self.arrays, *self.scalars, self.record]
        self.emit("struct record_@ { int used; double norm; long hits; unsigned mask, bins[8]; };")
        self.arrays[0].is_declared = True
        self.declare_global(self.arrays[0])

    def declare_global(self, array):
        self.emit(f"static {array.type} {array.name}[{array.length}];")

    def need(self, side, *variables):
        for variable in variables:
            if variable.is_mapped and side not in variable.current:
                self.move("to" if side == DEVICE else "from", variable)
                variable.current.add(side)

    def wrote(self, side, *variables):
        for variable in variables:
            variable.current = {side if variable.is_mapped else HOST}

    def map(self, variable):
        direction = self.pick("to", "to", "alloc")
        self.move(f"enter {direction}", variable)
        variable.is_mapped, variable.current = True, {HOST, DEVICE} if direction == "to" else {HOST}

    def unmap(self, variable):
        self.move("exit" if HOST in variable.current else "exit from", variable)
        variable.is_mapped, variable.current = False, {HOST}

    # Kernels

    def sources(self, target=None):
        """Some variables to read, and values from them that no other iteration writes."""
        array = self.pick(*self.arrays)
        at = "i" if array is target else self.pick("i", f"{self.size - 1} - i", "i / 2")
        values = [Value("i", "int", 0, self.size), anything(f"{array.name}[{at}]", array.type)]
        other = self.pick(self.latest, self.latest, *self.scalars, self.record)
        if other is self.record:
            name = self.pick(self.latest_field, self.latest_field, *FIELDS)
            value = anything(f"record.{name}", FIELDS[name])
        else:
            value = anything(other.name, other.type)
        return [array, other], values, value

    @contextmanager
    def loop(self, reads, writes, values, reductions=None, bound=None, **options):
        touched = list(dict.fromkeys([*reads, *writes]))
        side = self.launch(touched, writes, reductions or {}, **options)
        with self.block(f"for (int i = 0; i < {bound or self.pick('n', self.size)}; i++)", *values):
            yield
        self.wrote(side, *writes)

    def transform(self):
        target = self.pick(*self.arrays)
        reads, values, value = self.sources(target)
        is_bounded = self.one_in(4)
        with self.loop(
            reads + [self.record] * is_bounded, [target], values, bound="record.used" * is_bounded
        ):
            if target.type in ("int", "unsigned"):
                self.emit(f"{target.name}[i] ^= {self.integer(1)} ^ (long){value};")
            else:
                self.emit(f"{target.name}[i] += {self.floating(1)} + {value};")

    def reduction_targets(self):
        return self.scalars

    def reduce(self):
        reads, values, _ = self.sources()
        self.latest = holder = self.pick(*self.reduction_targets())
        target, type = holder.name, holder.type
        if holder is self.record:
            self.latest_field = self.pick(*FIELDS)
            target, type = f"record.{self.latest_field}", FIELDS[self.latest_field]
        op = "^" if type == "unsigned" else self.pick("+", "+", "max")
        with self.loop(reads[:1], [holder], values, {target: op}):
            value = self.exact() if type == "double" else self.small()
            self.emit(
                f"if ({value} > {target}) {target} = {value};" if op == "max" else f"{target} {op}= {value};"
            )

    def tally(self):
        reads, values, _ = self.sources()
        with self.loop(reads[:1], [self.record], values):
            self.emit(self.ATOMIC, f"record.bins[{self.integer(1)} & 7] += {self.pick('1', 'i')};")

    def set_fields(self):
        self.latest, self.latest_field = self.record, self.pick(*FIELDS)
        with self.loop([], [self.record], [], bound=1):
            self.emit(f"record.used = (record.used * 3 + record.bins[1] % 5 + 1) % {self.size};")
            self.emit(f"record.{self.latest_field} += {self.pick(1, 4, 9)};")

    def copy_record(self):
        target = self.pick(*self.arrays)
        with self.loop([self.record], [target], []):
            self.emit("struct record_@ copy = record;", "copy.bins[i & 7] += copy.used;")
            self.emit(f"{target.name}[i] = copy.bins[i & 7] % 1000 + copy.{self.latest_field};")

    def kernels(self):
        return [self.transform] * 3 + [self.reduce] * 3 + [self.tally, self.set_fields, self.copy_record]

    # The host

    def change_on_host(self):
        variable = self.pick(*self.variables)
        self.need(HOST, variable)
        if variable.length:
            self.emit(f"for (int i = 0; i < n; i += {self.pick(1, 3)}) {variable.name}[i] = draw();")
        else:
            self.emit(f"{variable.name if variable.is_scalar else f'record.{self.pick(*FIELDS)}'} += 2;")
        self.wrote(HOST, variable)

    def show(self, variable):
        self.need(HOST, variable)
        if variable.length:
            self.emit(show_array(variable.type, variable.name, variable.length))
        elif variable.is_scalar:
            self.emit(show(variable.type, variable.name))
        else:
            self.emit(" ".join(show(type, f"record.{name}") for name, type in FIELDS.items()))
            self.emit(show("int", "record.used"), show_array("unsigned", "record.bins", 8))

    def remap(self):
        variable = self.pick(*self.variables)
        if variable not in self.pinned:
            self.unmap(variable) if variable.is_mapped else self.map(variable)

    @contextmanager
    def repeated(self):
        """A loop of the host, whose body ends with at least the copies that it began with."""
        before = {each: set(each.current) for each in self.variables}
        pinned, self.pinned = self.pinned, set(self.variables)
        with self.block("for (int round = 0; round < 3; round++)"):
            yield
            for variable, sides in before.items():
                for side in sorted(sides):
                    self.need(side, variable)
        self.pinned = pinned

    def regions(self):
        return [self.repeated]

    def write(self):
        self.pinned = set()
        self.declare()
        self.latest, self.latest_field = self.record, "norm"
        with self.block("static void program_@(void)"):
            self.emit(f"int n = {self.size}, off = state == 0;", "double sum = 0.5; long count = 1;")
            self.emit(f"struct record_@ record = {{{self.size // 2}, 1.5, 2, 3, {{4, 5}}}};")
            self.emit(f"for (int i = 0; i < n; i++) {self.arrays[0].name}[i] = draw();")
            self.emit(*(make(each.type, each.name, each.length) for each in self.arrays[1:]))
            self.begin()
            with ExitStack() as stack:
                for region in self.some(self.regions(), 0, 1, 1, 2):
                    stack.enter_context(region())
                for _ in range(self.pick(2, 2, 2, 3)):
                    for step in self.some(
                        [self.change_on_host, self.remap, lambda: self.show(self.latest)], 0, 1, 1
                    ):
                        step()
                    self.pick(*self.kernels())()
            for variable in self.variables:
                if variable.is_mapped and variable not in self.pinned:
                    self.unmap(variable)
                self.show(variable)

    def begin(self):
        for variable in self.some(self.variables, 0, 2, 4, 6):
            if not variable.is_mapped:
                self.map(variable)


class Native(Pipeline):
    ATOMIC = "#pragma nomp atomic"

    def begin(self):
        self.emit("double *sum_address = &sum; long *count_address = &count;")
        super().begin()

    def move(self, direction, variable):
        whole = f"{variable.name}_address[0, 1]" if variable.is_scalar else variable.name
        ranges = whole = f"{variable.name}[0, n]" if variable.length else whole
        if variable.length and self.one_in(3):
            ranges = f"{variable.name}[n / 3, n], {variable.name}[0, n / 3]"
        if direction != "exit":
            self.emit(f"#pragma nomp update({direction.split()[-1]}: {ranges})")
        if direction.startswith("exit"):
            self.emit(f"#pragma nomp update(free: {whole})")

    def reduction_targets(self):
        return [*self.scalars, self.record]

    def launch(self, touched, writes, reductions):
        for variable in touched:
            is_stored = variable.length or (variable is self.record and variable in writes and not reductions)
            if is_stored and not variable.is_mapped:
                self.map(variable)
        self.need(DEVICE, *touched)
        self.kernel(*(f'reduce({target}, "{op}")' for target, op in reductions.items()))
        return DEVICE

    @contextmanager
    def repeated(self):
        for variable in (*self.arrays, self.record):
            if not variable.is_mapped:
                self.map(variable)
        with super().repeated():
            yield


class Directives(Pipeline):
    """What OpenACC and OpenMP share. `WORDS` has each one's spellings, in which `%` stands for the data."""

    def spell(self, word, variable):
        is_whole = not variable.length or (variable.is_declared and self.one_in(2))
        return self.WORDS[word].replace("%", variable.name if is_whole else f"{variable.name}[0:n]")

    def move(self, direction, variable):
        self.emit(f"#pragma {self.spell(direction, variable)}")

    def data_clauses(self, touched, writes):
        """A clause moves nothing that is present. An array or a struct in no clause is copied both ways."""
        clauses = []
        for variable in touched:
            if variable.is_scalar and variable not in writes:
                clauses.append(self.scalar_clause(variable))
                continue
            self.need(DEVICE, variable)
            words = ["copy", "copy" if variable in writes else "copyin"] + ["present"] * variable.is_mapped
            if variable.is_scalar or not self.one_in(4):
                clauses.append(self.spell(self.pick(*words), variable))
        return clauses

    @contextmanager
    def data_region(self):
        chosen = [each for each in self.some(self.variables, 2, 4) if each not in self.pinned]
        chosen = chosen or [Variable("off", "int")]
        words = {each: self.pick("copy", "copy", "copyin", "create") for each in chosen}
        fresh = [each for each in chosen if not each.is_mapped]
        self.emit(
            f"#pragma {self.WORDS['region']} {' '.join(self.spell(words[each], each) for each in chosen)}"
        )
        for variable in fresh:
            variable.is_mapped, variable.current = (
                True,
                {HOST} if words[variable] == "create" else {HOST, DEVICE},
            )
        self.pinned |= set(chosen)
        with self.block(""):
            yield
            for variable in fresh:
                self.need(DEVICE if words[variable] == "copy" else HOST, variable)
        self.pinned -= set(chosen)
        for variable in fresh:
            variable.is_mapped, variable.current = False, {HOST}

    def regions(self):
        return [self.data_region, self.data_region, self.repeated]

    def with_private(self):
        target = self.pick(*self.arrays)
        with self.block(""):
            self.emit("int scratch, base = draw();")
            with self.loop([], [target], [], clauses=["private(scratch)"]):
                self.emit("scratch = base + i;", f"{target.name}[i] = scratch % 7;")

    def kernels(self):
        return [*super().kernels(), self.with_private]


class OpenACC(Directives):
    ATOMIC = "#pragma acc atomic update"
    WORDS = {  # noqa: RUF012
        "enter to": "acc enter data copyin(%)",
        "enter alloc": "acc enter data create(%)",
        "exit from": "acc exit data copyout(%)",
        "exit": "acc exit data delete(%)",
        "to": "acc update device(%)",
        "from": "acc update self(%)",
        "region": "acc data",
        **{word: f"{word}(%)" for word in ("copy", "copyin", "create", "present")},
    }

    def scalar_clause(self, variable):
        if variable.is_mapped and not self.one_in(3):
            self.need(DEVICE, variable)
            return self.spell("present", variable)
        self.need(HOST, variable)
        if (
            variable.is_mapped
        ):  # which copy it takes depends on the construct, and on what clauses are visible
            self.need(DEVICE, variable)
        return ""

    def launch(self, touched, writes, reductions, clauses=()):
        construct = self.pick(
            *["parallel loop"] * 3, "parallel loop gang vector", "kernels loop", "serial loop"
        )
        clauses = [*clauses, *(f"reduction({op}: {target})" for target, op in reductions.items())]
        if self.one_in(8):
            self.need(HOST, *touched)
            self.emit(" ".join(["#pragma acc", construct, self.pick("if(off)", "self(!off)"), *clauses]))
            return HOST
        self.emit(
            " ".join(["#pragma acc", construct, *clauses, *filter(None, self.data_clauses(touched, writes))])
        )
        return DEVICE


class OpenMP(Directives):
    ATOMIC = "#pragma omp atomic"
    WORDS = {  # noqa: RUF012
        "enter to": "omp target enter data map(to: %)",
        "enter alloc": "omp target enter data map(alloc: %)",
        "exit from": "omp target exit data map(from: %)",
        "exit": "omp target exit data map(release: %)",
        "to": "omp target update to(%)",
        "from": "omp target update from(%)",
        "region": "omp target data",
        "copy": "map(tofrom: %)",
        "copyin": "map(to: %)",
        "create": "map(alloc: %)",
        "present": "map(alloc: %)",
    }

    def declare_global(self, array):
        if self.one_in(4):
            self.emit("#pragma omp declare target")
            super().declare_global(array)
            self.emit("#pragma omp end declare target")
            array.is_mapped = True
            self.pinned.add(array)
        else:
            super().declare_global(array)

    def scalar_clause(self, variable):
        if variable.is_mapped and self.one_in(2):
            self.need(DEVICE, variable)
            return self.spell("copyin", variable)
        self.need(HOST, variable)
        return self.pick("", "", f"firstprivate({variable.name})")

    def launch(self, touched, writes, reductions, clauses=(), is_one_team=False):
        clauses = [*clauses, *(f"reduction({op}: {target})" for target, op in reductions.items())]
        constructs = [
            "target parallel for",
            *["target teams distribute parallel for"] * 3 * (not is_one_team),
        ]
        construct = self.pick(*constructs)
        if self.one_in(4):
            self.need(HOST, *touched)
            construct = self.pick("parallel for", "parallel for", f"{construct} if(target: off)")
            self.emit(" ".join(["#pragma omp", construct, *clauses]))
            return HOST
        self.emit(
            " ".join(["#pragma omp", construct, *clauses, *filter(None, self.data_clauses(touched, writes))])
        )
        return DEVICE

    def with_last_value(self):
        target = self.pick(*self.arrays)
        clause, statement = self.pick(
            ("lastprivate(last)", "last = i * 2;"),
            (f"linear(last: {(step := self.pick(1, 3))})", f"last += {step};"),
        )
        with self.block(""):
            self.emit("int last = draw();")
            with self.loop([], [target], [], clauses=[clause], is_one_team="linear" in clause):
                self.emit(statement, f"{target.name}[i] = last;")
            self.emit(show("int", "last"))

    def on_one_thread(self):
        """The iterations collide, which a false `if` makes harmless."""
        with self.loop([], [self.record], [], bound=200_000, clauses=["if(parallel: off)"], is_one_team=True):
            self.emit("record.bins[mix(i) & 7] += i;")

    def kernels(self):
        return [*super().kernels(), self.with_last_value, self.on_one_thread]
