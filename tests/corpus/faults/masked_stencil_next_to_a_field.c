// A stencil that a mask keeps inside `sim.u` does not change `sim.dt`, which lies just before it.
#include <stdio.h>

static struct {
  double dt, u[64];
  int inside[64];
} sim = {2, {1, 2, 3, 4}, {0, 1, 1}};

int main(void) {
  double *u = sim.u;
#pragma nomp update(to: sim)
#pragma nomp for
  for (int i = 0; i < 64; i += 2)
    if (sim.inside[i])
      u[i] += sim.dt * (u[i - 1] + u[i + 1]);
#pragma nomp update(from: sim)
  printf("%g\n", sim.u[2]);
  return 0;
}
