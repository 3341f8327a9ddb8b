// With -ffp-contract=off each product is rounded, so the difference of two equal squares is exactly zero.
// flags: -ffp-contract=off
#include <stdio.h>

int main(void) {
  double left[2] = {0.1, 1.0 / 3}, right[2] = {0.1, 1.0 / 3}, gap[2];
#pragma nomp update(to: left, right)
#pragma nomp update(alloc: gap)
#pragma nomp for
  for (int i = 0; i < 2; i++)
    gap[i] = left[i] * left[i] - right[i] * right[i];
#pragma nomp update(from: gap)
  printf("%g %g\n", gap[0], gap[1]);
  return 0;
}
