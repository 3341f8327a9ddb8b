"""The loopy script of the `sequences` family."""

import loopy as lp


def blocks(knl, context):
    return lp.split_iname(knl, "i", 64, outer_tag="g.0", inner_tag="l.0")
