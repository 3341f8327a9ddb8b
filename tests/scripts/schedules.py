"""Transform scripts in the styles that users of upstream libnomp write."""

import loopy as lp


def only_loop(knl, context):
    (name,) = knl.default_entrypoint.all_inames()
    return lp.split_iname(
        knl, name, min(64, context["device::max_threads_per_block"]), outer_tag="g.0", inner_tag="l.0"
    )


def outer_of_two(knl, context):
    outer, inner = sorted(knl.default_entrypoint.all_inames())
    knl = lp.split_iname(knl, outer, 32)
    return lp.tag_inames(knl, {f"{outer}_outer": "g.0", f"{outer}_inner": "l.0", inner: "for"})


def rows(knl, context):
    return lp.split_iname(knl, "i", 16, outer_tag="g.0", inner_tag="l.0")


def tiles(knl, context):
    knl = lp.split_iname(knl, "i", 8, outer_tag="g.0", inner_tag="l.0")
    return lp.split_iname(knl, "j", 4, outer_tag="g.1", inner_tag="l.1")


def group_and_lanes(knl, context):
    return lp.tag_inames(knl, {"i": "g.0", "j*": "l.0"})


def one_domain(knl):
    entry = knl.default_entrypoint
    return knl.with_kernel(entry.copy(domains=[entry.combine_domains(tuple(range(len(entry.domains))))]))


def element(knl, context):
    knl = lp.tag_inames(one_domain(knl), {"e": "g.0", "i*": "l.0", "j*": "l.1", "l*": "ord"})
    sweep = ["i", "j_", "l", "l_"]
    knl = lp.add_prefetch(knl, "D", sweep, fetch_outer_inames=frozenset(["e"]), default_tag=None)
    return lp.tag_inames(knl, {"D_dim_0": "l.0", "D_dim_1": "l.1"})


def blocked_product(knl, context):
    knl = lp.split_iname(one_domain(knl), "i", 8, outer_tag="g.1", inner_tag="l.1")
    knl = lp.split_iname(knl, "j", 8, outer_tag="g.0", inner_tag="l.0")
    knl = lp.split_iname(knl, "k", 8)
    outer = frozenset(["i_outer", "j_outer", "k_outer"])
    for name, sweep in (("A", ["i_inner", "k_inner"]), ("B", ["k_inner", "j_inner"])):
        knl = lp.add_prefetch(knl, name, sweep, fetch_outer_inames=outer, default_tag=None)
        knl = lp.tag_inames(knl, {f"{name}_dim_0": "l.1", f"{name}_dim_1": "l.0"})
    return knl


def register_tile(knl, context):
    knl = lp.split_iname(knl, "i", 2, inner_tag="ilp", outer_tag="g.1")
    return lp.split_iname(knl, "j", 8, outer_tag="g.0", inner_tag="l.0")


def halo(knl, context):
    knl = lp.split_iname(knl, "i", 16, outer_tag="g.0", inner_tag="l.0")
    return lp.add_prefetch(
        knl,
        "x",
        ["i_inner"],
        fetch_outer_inames=frozenset(["i_outer"]),
        fetch_bounding_box=True,
        default_tag="l.auto",
    )


def unchanged(knl, context):
    print("looking at", knl.default_entrypoint.name)
    return knl


def interchanged(knl, context):
    return lp.prioritize_loops(knl, "j,i")


def annotate(knl, annotations, context):
    for key, loop in annotations.items():
        if key == "team_loop":
            knl = lp.split_iname(knl, loop, 24, outer_tag="g.0", inner_tag="l.0")
    return knl
