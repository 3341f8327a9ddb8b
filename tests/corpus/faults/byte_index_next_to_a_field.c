// A subscript that is a loaded byte may be as large as 255, but it cannot leave `sim.a` for `sim.dt`.
#include <stdio.h>

static struct {
  double a[64], dt, b[64];
} sim = {{1, 2, 3}, 2};

int main(void) {
  double *u = sim.a;
  unsigned char index[8] = {0, 1, 2, 3, 4, 5, 6, 7};
#pragma nomp update(to: sim, index)
  for (int step = 0; step < 2; step++) {
#pragma nomp for
    for (int i = 0; i < 8; i++)
      u[index[i]] += sim.dt;
    sim.dt *= 2;
  }
#pragma nomp update(from: sim)
  printf("%g\n", sim.a[2]);
  return 0;
}
