import loopy as lp


def over_threads(knl, context):
    return lp.split_iname(knl, "i", 16, outer_tag="g.0", inner_tag="l.0")
