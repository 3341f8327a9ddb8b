// No kernel writes `sim.dt`, so each launch takes it from the host, also after a masked stencil on the member next to it.
#include <stdio.h>

enum { N = 1000 };

static struct {
  double dt, u[N];
  int inside[N];
} sim = {1, {1, 2, 3, 4}, {0, 1, 1}};

static void smooth(double *u, const int *inside) {
#pragma nomp for
  for (int i = 0; i < N; i += 2)
    if (inside[i])
      u[i] = 0.5 * (u[i - 1] + u[i + 1]);
}

int main(void) {
#pragma nomp update(to: sim)
  for (int step = 0; step < 3; step++) {
    smooth(sim.u, sim.inside);
#pragma nomp for
    for (int i = 0; i < N; i++)
      sim.u[i] += sim.dt;
    sim.dt *= 2;
  }
#pragma nomp update(from: sim)
  printf("%g\n", sim.u[0]);
  return 0;
}
