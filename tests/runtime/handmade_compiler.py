"""Run the real worker on hand-written launch plans, so that libnomp is tested apart from the compiler.

The tests name this script in NOMP_PYTHON. A kernel's text is just its name.
"""

import os
import sys
import time
import types
from pathlib import Path

from nomp.codegen.plan import (
    Buffer,
    Number,
    Parameter,
    Repeat,
    Run,
    Scratch,
    Signature,
    Ticket,
    Value,
    Variant,
)
from nomp.grammar.diagnostics import Diagnostic, NompError, Span
from nomp.kernels.ir import serial
from nomp.kernels.ir.formula import OPERATIONS, Input, apply, every

N = Input("value", "n")
FIRST_N = (0, apply("mul", N, 8))


def scalar(name, residence="value", **more):
    return Parameter(name, name, 0, residence, 8, "signed", **more)


def array(name, touched=None, residence="mapped", **more):
    known = {"derived": 1, "possible": touched, "certain": touched} if touched else {}
    return Parameter(name, name, 7, residence, 8, **{"written": residence != "constant", **known, **more})


def run(*arguments, groups=1):
    return Run("work", arguments, (groups, 1, 1))


def source(backend, parameters, body):
    """`work`, where every parameter is a `long` or, with a star, an array of them, and `i` is the group."""
    words = parameters.split()
    if backend == "cuda":
        listed = ", ".join(f"long {word}" for word in words)
        return f'extern "C" __global__ void work({listed}) {{ long i = blockIdx.x; {body} }}'
    if backend == "opencl":
        arrays = [word[1:] for word in words if word[0] == "*"]
        listed = [f"global char {w}_buffer, long {w[1:]}_at" if w[0] == "*" else f"long {w}" for w in words]
        opening = "".join(f"global long *{a} = (global long *)({a}_buffer + {a}_at);" for a in arrays)
        return f"kernel void work({', '.join(listed)}) {{ {opening} long i = get_group_id(0); {body} }}"
    opening = "".join(
        f"long {word} = {'' if word[0] == '*' else '*(long *)'}arguments[{k}];"
        for k, word in enumerate(words)
    )
    return (
        f"void work(void *const *arguments, const long groups[3]) {{ {opening}"
        f"for (long i = 0; i < groups[0]; i++) {{ {body} }} }}"
    )


A, B = Input("value", "a"), Input("value", "b")
FORMULAS = [apply(op, *(A, B, 7)[: 3 if op == "select" else 2]) for op in OPERATIONS]
HUGE = apply("mul", apply("mul", A, B), apply("mul", A, 2**64))
FORMULAS += [apply("or_else", apply("div", HUGE, 2**70), 7), apply("or_else", apply("select", HUGE, A, B), 7)]
ROW, COLUMN = Input("counter", "row"), Input("counter", "column")
ADD = "*x k", "x[i] += k;", (run(Buffer("x"), Value("k"), groups=N),)
WINDOW = tuple(apply("mul", Input("value", name), 8) for name in ("a", "b"))

# name: the signature's parameters, then the function's, its body and the steps
KERNELS = {
    "add": ((array("x", FIRST_N), scalar("n"), scalar("k")), *ADD),
    "guarded": ((array("x", FIRST_N), scalar("n"), scalar("k")), *ADD),
    "blind": ((array("x"), scalar("n"), scalar("k")), *ADD),
    "field": ((array("x", FIRST_N), scalar("n", "field"), scalar("k", "field")), *ADD),
    "jit": (
        (array("x", FIRST_N), scalar("n"), scalar("k", jit=True)),
        "*x",
        "x[i] += K;",
        (run(Buffer("x"), groups=N),),
    ),
    "window": (
        (array("x", WINDOW), scalar("a"), scalar("b")),
        "*x a",
        "x[a + i] += 100;",
        (run(Buffer("x"), Value("a"), groups=apply("sub", B, A)),),
    ),
    "table": (
        (array("x", FIRST_N), scalar("n"), array("t", (0, 16), "constant")),
        "*x *t",
        "x[i] += t[i % 2];",
        (run(Buffer("x"), Buffer("t"), groups=N),),
    ),
    "sum": (
        (array("x", FIRST_N), scalar("n"), array("total", (0, 8), "result", direct=True)),
        "*x n *total *partial",
        "*partial = 0; for (long k = 0; k < n; k++) *partial += x[k]; *total += *partial;",
        (run(Buffer("x"), Value("n"), Buffer("total"), Scratch(1)),),
    ),
    "bins": (
        (array("bins", WINDOW, "result"), scalar("a"), scalar("b")),
        "*bins a",
        "bins[a + i] += i + 1;",
        (run(Buffer("bins"), Value("a"), groups=apply("sub", B, A)),),
    ),
    "triangle": (
        (array("x", (0, 8)), scalar("n")),
        "*x digits",
        "x[0] = x[0] * 100 + digits;",
        (
            Repeat(
                "row",
                1,
                N,
                (
                    Repeat(
                        "column",
                        0,
                        ROW,
                        (run(Buffer("x"), Number(apply("add", apply("mul", ROW, 10), COLUMN), 8)),),
                    ),
                    run(Buffer("x"), Number(ROW, 8)),
                ),
            ),
        ),
    ),
    "formulas": (
        (array("out", (0, 8 * len(FORMULAS)), "result"), scalar("a"), scalar("b")),
        "*out k value",
        "out[k] = value;",
        tuple(run(Buffer("out"), Number(k, 8), Number(each, 8)) for k, each in enumerate(FORMULAS)),
    ),
    "ticket": (
        (array("x", (0, 8)),),
        "*x *ticket",
        "x[0] += 1 + *(unsigned *)ticket;",
        (run(Buffer("x"), Ticket()),),
    ),
    "team": (
        (array("x", (0, 8), "result"),),
        "*x threads",
        '*x = 0; _Pragma("omp parallel num_threads(threads)") { _Pragma("omp atomic") ++*x; }',
        (run(Buffer("x"), Number(Input("threads"), 8)),),
    ),
}


def signature(kernel):
    return Signature(kernel.name, KERNELS[kernel.name][0])


def misbehave(how, launch):
    if how == "chatter":
        print("chatter on stdout")
        launch.warnings.append(Diagnostic("slow", "a warning", Span(), severity="warning"))
    elif how == "refuse":
        raise NompError("no-way", "this cannot be compiled", Span("user.c", 3))
    elif how == "crash":
        raise KeyError("oops")
    elif how == "die" or (how == "die once" and not Path("died").exists()):
        Path("died").touch()
        os.kill(os.getpid(), 9)
    elif how == "hang":
        Path("hanging.draft").write_text(str(os.getpid()))
        Path("hanging.draft").rename("hanging")
        time.sleep(300)


def variant(kernel, launch):
    listed, body, steps = KERNELS[kernel.name][1:]
    misbehave(os.environ.get("MISBEHAVE"), launch)
    if "k" in launch.jit:
        body = body.replace("K", str(int.from_bytes(launch.jit["k"], sys.byteorder, signed=True)))
    if kernel.name == "guarded":
        recipe = Path(os.environ.get("RECIPE", "/nonexistent"))
        launch.files.add(recipe)
        bonus = 1000 * launch.branch_on(apply("less", N, 3)) + int(
            recipe.read_text() if recipe.exists() else 0
        )
        body += f"x[i] += {bonus};"
    scratch = (100, 8) if kernel.name == "sum" else ()
    return Variant(every(launch.guards), source(launch.device.backend, listed, body), steps, True, scratch)


if __name__ == "__main__":
    if log := os.environ.get("WORKER_LOG"):
        with Path(log).open("a") as file:
            print(os.getpid(), file=file)
    sys.modules["nomp.codegen.pipeline"] = types.SimpleNamespace(
        compile_variant=lambda *given: types.SimpleNamespace(variant=variant(*given))
    )
    sys.modules["nomp.codegen.signature"] = types.SimpleNamespace(signature_of=signature, is_direct=None)
    serial.loads = lambda text: types.SimpleNamespace(name=text, annotations=(), params=())
    from nomp.runtime.worker import main

    main()
