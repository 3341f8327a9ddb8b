// A kernel sees the field of a mapped struct as the kernel before it left it.
#include <stdio.h>

struct state {
  double norm, weight[4];
} state = {0, {1, 2, 3, 4}};

int main(void) {
#pragma nomp update(to: state)
#pragma nomp for reduce(state.norm, "+")
  for (int i = 0; i < 4; i++)
    state.norm += state.weight[i];
#pragma nomp for
  for (int i = 0; i < 4; i++)
    state.weight[i] /= state.norm;
#pragma nomp update(from: state)
  printf("%g %g\n", state.norm, state.weight[0]);
  return 0;
}
