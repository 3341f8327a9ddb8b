// A struct is mapped whole. Kernels scatter into its array through a pointer, and the host changes its
// other members, which later kernels must see.
#include <stdio.h>

#define N 5000
static double first[N], second[N];
static int order[N];
static struct {
  double source[N], dt, *u, *v;
} state = {.dt = 1, .u = first, .v = second};

static void scatter(double *to, int step) {
#pragma nomp for independent("i")
  for (int i = 0; i < N; i++)
    to[order[i]] = i + step;
}

int main(void) {
  for (int i = 0; i < N; i++)
    order[i] = N - 1 - i;
#pragma nomp update(to: state, first, second, order)
  for (int step = 0; step < 3; step++) {
    scatter(state.source, step);
    state.dt /= 2;
#pragma nomp for
    for (int i = 0; i < N; i++)
      state.v[i] = state.u[i] + state.dt * state.source[i];
    double *swapped = state.u;
    state.u = state.v;
    state.v = swapped;
  }
#pragma nomp update(from: first, second)
  printf("%g %g\n", first[7], second[7]);
  return 0;
}
