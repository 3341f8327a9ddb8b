// A field that only the host changes is the host's, even while kernels write its neighbours on the device.
#include <stdio.h>

static double first[4] = {1, 2, 3, 4}, second[4];

static struct simulation {
  double time, *old, *new, step, energy;
} state = {0, first, second, 1, 0};

static void advance_clock(struct simulation *s) {
#pragma nomp for
  for (int i = 0; i < 1; i++) {
    s->time += 1;
    s->energy += 2;
  }
}

int main(void) {
#pragma nomp update(to: first, second, state)
  for (int turn = 0; turn < 3; turn++) {
    advance_clock(&state);
#pragma nomp for
    for (int i = 0; i < 4; i++)
      state.new[i] = state.old[i] + state.step * state.time + state.energy;
    double *spare = state.old;
    state.old = state.new;
    state.new = spare;
    state.step *= 2;
  }
#pragma nomp update(from: first, second)
  printf("%g %g\n", first[3], second[3]);
  return 0;
}
