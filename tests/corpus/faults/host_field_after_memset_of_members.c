// No kernel writes `sim.dt`, so each launch takes it from the host, also after `memset` on the members around it.
#include <stdio.h>
#include <string.h>

enum { N = 16 };

static struct sim {
  double load[N], dt, x[N];
  struct {
    double x, y;
  } force[N];
} sim = {.dt = 1};

static void clear(struct sim *s) {
#pragma nomp for
  for (int i = 0; i < N; i++) {
    s->load[i] = 0;
    memset(&s->force[i], 0, sizeof s->force[i]);
  }
}

int main(void) {
#pragma nomp update(to: sim)
  for (int step = 0; step < 3; step++) {
    clear(&sim);
#pragma nomp for
    for (int i = 0; i < N; i++)
      sim.x[i] += sim.dt;
    sim.dt *= 2;
  }
#pragma nomp update(from: sim)
  printf("%g\n", sim.x[0]);
  return 0;
}
