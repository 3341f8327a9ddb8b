// One kernel clamps a struct of three doubles as a flat array, and the next reads its members by name.
#include <stdio.h>

#define N 100000
static struct {
  double x, y, z;
} force = {1, 20, 30};
static double out[N];

static void clamp(double *v, int n) {
#pragma nomp for
  for (int k = 0; k < n; k++)
    if (v[k] > 10)
      v[k] = 10;
}

int main(void) {
#pragma nomp update(to: force, out)
  clamp((double *)&force, 3);
#pragma nomp for
  for (int i = 0; i < N; i++)
    out[i] = force.x + force.y + force.z;
#pragma nomp update(from: out)
  printf("%g\n", out[5]);
  return 0;
}
