// A pointer that is computed from a `restrict` pointer may reach the same elements.
#include <stdio.h>

static double x[1001];

static void count_up(double *restrict u, const int *length) {
  double *next = u + 1;
#pragma nomp for
  for (int j = 0; j < length[0]; j++)
    next[j] = u[j] + 1;
}

int main(void) {
  int length[1] = {1000};
#pragma nomp update(to: x, length)
  count_up(x, length);
#pragma nomp update(from: x)
  printf("%g\n", x[1000]);
  return 0;
}
