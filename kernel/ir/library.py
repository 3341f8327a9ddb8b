"""The library functions that a `Call` may name."""

# Arguments and result share one floating type; the value is the number of arguments.
FLOATING = {
    **dict.fromkeys(
        (
            *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "erf"),
            *("erfc", "exp", "exp10", "exp2", "expm1", "fabs", "floor", "lgamma", "log", "log10"),
            *("log1p", "log2", "logb", "nearbyint", "rint", "round", "sin", "sinh", "sqrt", "tan"),
            *("tanh", "tgamma", "trunc", "j0", "j1", "y0", "y1"),
        ),
        1,
    ),
    **dict.fromkeys(
        ("atan2", "copysign", "fdim", "fmax", "fmin", "fmod", "hypot", "nextafter", "pow", "remainder"), 2
    ),
    "fma": 3,
}
# (floating, INT) to floating.
SCALING = ("ldexp",)
# (INT, floating) to floating. The order is not negative.
BESSEL = ("jn", "yn")
# Floating to INT. The tests give exactly 0 or 1.
CLASSIFYING = ("ilogb", "isfinite", "isinf", "isnan", "isnormal", "signbit")
# UINT or ULONG to INT.
BIT_COUNTING = ("clz", "ctz", "popcount")
# Complex to complex, then complex to floating.
COMPLEX = (
    *("cacos", "cacosh", "casin", "casinh", "catan", "catanh", "ccos", "ccosh", "cexp", "clog", "conj"),
    *("cpow", "cproj", "csin", "csinh", "csqrt", "ctan", "ctanh"),
)
COMPLEX_PARTS = ("cabs", "carg", "cimag", "creal")
