"""Random recipes for generated nests. Many are illegal, and must then be refused."""

from itertools import pairwise

from generated.c_nests import NestWriter
from generated.c_programs import RECIPE_REFUSAL, annotation


class ScheduledNestWriter(NestWriter):
    # Folding constants may take away an array's only use.
    refusal = rf"{RECIPE_REFUSAL}|error\[unknown-array\]"

    def __init__(self, random):
        super().__init__(random, plain=random.random() < 0.75)

    def schedule(self, loops, arrays):
        return annotation(loops, arrays, random_steps(self.pick, list(loops), arrays))


def random_steps(pick, loops, arrays):
    mapped, steps = set(), []
    axes = {level: [0, 1, 2] for level in ("group", "local")}
    constant = set()  # loops whose extent suits a local axis

    def exchange(old, new):
        at = loops.index(old[0])
        loops[at : at + len(old)] = new
        return f" -> {', '.join(new)}"

    def map_onto(loop, level):
        if axes[level]:
            mapped.add(loop)
            steps.append(f"map({loop}, {level}[{axes[level].pop(0)}])")

    for _ in range(pick(2, 1, 3, 4, 5)):
        free = [loop for loop in loops if loop not in mapped]
        if not free:
            break
        loop = pick(*free)
        pairs = [pair for pair in pairwise(loops) if not mapped.intersection(pair)]
        kinds = [
            "split",
            "spread",
            "spread",
            "map",
            "unroll",
            "vectorize",
            "distribute",
            "specialize",
            "assume",
        ]
        kind = pick(
            *kinds, *["tile", "reorder", "reorder", "fuse"] * bool(pairs), *["cache"] * 2 * bool(arrays)
        )
        if kind in ("split", "spread"):
            outer, inner = f"{loop}o", f"{loop}n"
            steps.append(f"split({loop}, {pick(4, 1, 3, 8)})" + exchange([loop], [outer, inner]))
            constant.add(inner)
            if kind == "spread":
                map_onto(outer, "group")
                map_onto(inner, "local")
        elif kind == "map":
            map_onto(loop, "local" if loop in constant else "group")
        elif kind == "tile":
            a, b = pick(*pairs)
            names = [f"{a}o", f"{b}o", f"{a}n", f"{b}n"]
            steps.append(f"tile({a}, {b}, {pick(4, 3)}, {pick(2, 5)})" + exchange([a, b], names))
            constant.update(names[2:])
        elif kind == "reorder":
            a, b = pick(*pairs)
            exchange([a, b], [b, a])
            steps.append(f"reorder({b}, {a})")
        elif kind == "fuse":
            a, b = pick(*pairs)
            steps.append(f"fuse({a}, {b})" + exchange([a, b], [f"{a}_{b}"]))
        elif kind == "cache":
            step = pick(f"cache({pick(*arrays)}", f"cache_moving({loop}")
            steps.append(f"{step}, {pick('local', 'private')}, at={pick(*loops)})")
        elif kind == "assume":
            steps.append(f"on has_extent({loop}) {{ assume(extent({loop}) % 4 == 0) }}")
        else:
            steps.append(f"{kind}({loop})")
    return steps
