// `fetestexcept` sees what any iteration raised, and nothing that C skips.
// may-refuse: fetestexcept
#include <fenv.h>
#include <stdio.h>

enum { N = 200000 };
static double x[N], y[N];

int main(void) {
  for (int i = 0; i < N; i++)
    x[i] = N - 1 - i;
#pragma nomp update(to: x, y)
  for (int guarded = 0; guarded < 2; guarded++) {
    feclearexcept(FE_ALL_EXCEPT);
#pragma nomp for
    for (int i = 0; i < N; i++)
      y[i] = !guarded || x[i] > 0 ? 1 / x[i] : 0;
#pragma nomp update(from: y)
    printf("%d %g\n", fetestexcept(FE_DIVBYZERO) != 0, y[N - 1]);
  }
  return 0;
}
