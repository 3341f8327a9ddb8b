/* Runs <math.h> and <complex.h> in kernels and on the host, and prints each result that differs. */
#include <complex.h>
#include <math.h>
#include <stdio.h>

#ifdef SINGLE
typedef float real;
typedef float complex pair;
#define F(name) name##f
#define PAIR CMPLXF
#define TOLERANCE 2e-5
#else
typedef double real;
typedef double complex pair;
#define F(name) name
#define PAIR CMPLX
#define TOLERANCE 1e-13
#endif

static real points[] = {0,  -0.0, 1e-20, 1e-7, 0.3, -0.75, 1,     -1,   1.5,      -2.5,      7.5,
                        12, -24,  26.5,  -50,  89,  710,   -3e18, 1e30, INFINITY, -INFINITY, NAN};
enum { SIDE = sizeof points / sizeof *points, N = SIDE * SIDE, MOST = 64 };
static pair got[N][MOST], want[MOST];
static int failures;

/* C leaves the signs of some zeros and infinities open when an argument is not finite. */
static int is_close(real a, real b, real scale, int is_signed) {
  if (isnan(a) || isnan(b)) return isnan(a) && isnan(b);
  if (!is_signed) a = F(fabs)(a), b = F(fabs)(b);
  if (a == b) return !signbit(a) == !signbit(b);
  return fabs(a - b) <= TOLERANCE * (isfinite(scale) ? scale : isfinite(b) ? fabs(b) : 0) + 1e-37;
}

static void compare(int i, const char **names, int count, real floor) {
  real x = points[i / SIDE], y = points[i % SIDE];
  for (int k = 0; k < count; k++) {
    pair a = got[i][k], b = want[k];
    real scale = cabs(b) + floor;
    int is_signed = isfinite(x) && isfinite(y);
    if (is_close(creal(a), creal(b), scale, is_signed) && is_close(cimag(a), cimag(b), scale, is_signed)) continue;
    printf("%s at %g, %g: %.17g %.17g, not %.17g %.17g\n", names[k], x, y, creal(a), cimag(a), creal(b), cimag(b));
    failures++;
  }
}

#define STORE(value) out[k++] = (value);
#define NAME(value) #value,
#define GROUP(title, LIST, floor)                                          \
  static void title##_at(int i, const real *points, pair *out) {           \
    real x = points[i / SIDE], y = points[i % SIDE], part;                 \
    pair z = PAIR(x, y), w = PAIR(points[4 + i % 7], points[4 + i % 5]);   \
    int k = 0, n = i % SIDE * (i % 3 + 1) - 3, whole = 0;                  \
    LIST(STORE)                                                            \
  }                                                                        \
  static void title(void) {                                                \
    const char *names[] = {LIST(NAME)};                                    \
    _Pragma("nomp for") for (int i = 0; i < N; i++) title##_at(i, points, got[i]); \
    _Pragma("nomp update(from: got)")                                      \
    for (int i = 0; i < N; i++) {                                          \
      title##_at(i, points, want);                                         \
      compare(i, names, sizeof names / sizeof *names, floor);              \
    }                                                                      \
  }

#define REAL(X)                                                                                          \
  X(F(remquo)(x, y, &whole)) X(isfinite(x) && y != 0 && y == y ? whole % 8 : 0) X(F(remainder)(x, y))    \
  X(F(nexttoward)(x, y) > x) X(F(nexttoward)(x, x + 1e-12) > x) X(F(nextafter)(x, y) < x)                \
  X(F(frexp)(x, &whole)) X(F(modf)(x, &part)) X(F(scalbln)(x, n)) X(F(logb)(x)) X(F(ilogb)(x))           \
  X(F(fdim)(x, y)) X(F(nearbyint)(x)) X(fabs(x) < 1e9 ? F(llround)(x) + F(lrint)(x) : 0) X(F(erfc)(x))   \
  X(fpclassify(x)) X(islessgreater(x, y)) X(F(nan)("")) X(F(nexttoward)(x, -1.5L) > x) X(F(nexttoward)(x, 0.0L) < x)
#define BESSEL(X) X(F(j0)(x)) X(F(j1)(x)) X(F(y0)(x)) X(F(y1)(x)) X(F(jn)(n, x)) X(x > 0 ? F(yn)(n, x) : 0)
#define ARITHMETIC(X)                                                                                    \
  X(z + w) X(z - w) X(z * w) X(z / w + PAIR(0, 0)) X(w / z) X(-z) X(2 * z) X(z / 3) X(1 - z) X(z - 1) X(x + I * 2)    \
  X(z == w) X(z != z) X(!z) X(z && n) X(z ? w : 2.5i) X((real)z) X((_Bool)z) X((float complex)w)         \
  X(F(conj)(z)) X(F(cproj)(z)) X(F(cabs)(z)) X(F(carg)(z)) X(F(cimag)(z))
#define COMPLEX(X)                                                                                       \
  X(F(cexp)(z)) X(F(clog)(z)) X(F(csqrt)(z)) X(fabs(x) + fabs(y) < 99 && z ? F(cpow)(z, w / 8) : 0)      \
  X(F(csin)(z)) X(F(ccos)(z)) X(F(ctan)(z)) X(F(csinh)(z)) X(F(ccosh)(z)) X(F(ctanh)(z))                 \
  X(F(casin)(z)) X(F(cacos)(z)) X(F(catan)(z)) X(F(casinh)(z)) X(F(cacosh)(z)) X(F(catanh)(z))

GROUP(real_functions, REAL, 0)
GROUP(bessel_functions, BESSEL, 0.01)
GROUP(arithmetic, ARITHMETIC, 0)
GROUP(complex_functions, COMPLEX, 0)

int main(void) {
#pragma nomp update(to: points, got)
  real_functions(), bessel_functions(), arithmetic(), complex_functions();
  return failures != 0;
}
