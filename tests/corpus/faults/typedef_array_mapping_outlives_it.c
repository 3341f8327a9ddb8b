// A mapping ends with its automatic array, also when the array's type is a typedef.
#include <stdio.h>

typedef double samples[64];

__attribute__((noinline)) static void twice(double *x, int n) {
#pragma nomp update(to: x[0, n])
#pragma nomp for
  for (int i = 0; i < n; i++)
    x[i] *= 2;
#pragma nomp update(from: x[0, n])
}

__attribute__((noinline)) static void add_up(double *sum) {
#pragma nomp for reduce("sum", "+")
  for (int i = 0; i < 10; i++)
    sum[0] += i;
}

__attribute__((noinline)) static double first(void) {
  samples x = {1};
  twice(x, 64);
  return x[0];
}

__attribute__((noinline)) static double second(void) {
  double sums[16] = {0};
  add_up(sums);
  return sums[0];
}

int main(void) {
  printf("%g\n", first());
  printf("%g\n", second());
  return 0;
}
