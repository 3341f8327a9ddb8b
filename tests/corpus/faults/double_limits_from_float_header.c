// DBL_MAX, DBL_MIN and DBL_EPSILON are constants of type double, which every back end has.
#include <float.h>
#include <math.h>
#include <stdio.h>

int main(void) {
  double x[4] = {0, 1, 1e-20, 4}, inverse[4], floored[4], nudged[4];
#pragma nomp update(to: x)
#pragma nomp update(alloc: inverse, floored, nudged)
#pragma nomp for
  for (int i = 0; i < 4; i++) {
    inverse[i] = x[i] > DBL_EPSILON ? 1 / x[i] : DBL_MAX;
    floored[i] = fmax(x[i], DBL_MIN);
    nudged[i] = x[i] * DBL_EPSILON;
  }
#pragma nomp update(from: inverse, floored, nudged)
  for (int i = 0; i < 4; i++)
    printf("%.10e %.10e %.10e\n", inverse[i], floored[i], nudged[i]);
  return 0;
}
