// `a > b ? a : b` gives b when b is NaN, so the largest of residuals that are all NaN is NaN in any order.
#include <math.h>
#include <stdio.h>

#define MAX(a, b) ((a) > (b) ? (a) : (b))

int main(void) {
  double residual[100], largest = 0;
  for (int i = 0; i < 100; i++)
    residual[i] = NAN;
#pragma nomp update(to: residual)
#pragma nomp for reduce("largest", "max")
  for (int i = 0; i < 100; i++)
    largest = MAX(largest, residual[i]);
  printf("%g\n", largest);
  return 0;
}
