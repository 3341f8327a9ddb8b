// `memset` on elements of the members on both sides of `sim.dt` leaves it to the host, however they are chosen.
#include <stdio.h>
#include <string.h>

enum { N = 16 };

struct pair {
  double x, y;
};

static struct sim {
  struct pair load[N];
  double dt;
  struct pair force[N];
  double x[N];
  int order[N];
} sim = {.dt = 1, .order = {3, 2, 1}};

static void clear(struct sim *s, int n) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    memset(&s->load[i], 0, sizeof s->load[i]);
    memset(&s->force[i], 0, sizeof s->force[i]);
  }
#pragma nomp for
  for (int i = 0; i < 3; i++)
    memset(&s->force[s->order[i]], 0, sizeof(struct pair));
}

int main(void) {
#pragma nomp update(to: sim)
  for (int step = 0; step < 3; step++) {
    clear(&sim, N);
#pragma nomp for
    for (int i = 0; i < N; i++)
      sim.x[i] += sim.dt;
    sim.dt *= 2;
  }
#pragma nomp update(from: sim)
  printf("%g\n", sim.x[0]);
  return 0;
}
