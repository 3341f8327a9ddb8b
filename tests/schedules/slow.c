/* Kernels whose work is and is not spread over threads. The argument is their length. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int n = atoi(argv[1]), few = 4 * argc, steps = 3;
  double *a = calloc(n + 8, sizeof *a), *b = calloc(n + 8, sizeof *b), state[8] = {0}, sum = 0;
  for (int i = 0; i < n; i++)
    a[i] = i % 7;
#pragma nomp update(to: a[0, n + 8], b[0, n + 8], state)
#pragma nomp for name("plain")
  for (int i = 0; i < n; i++)
    b[i] = a[i] + 1;
#pragma nomp for name("sweeps")
  for (int t = 0; t < steps; t++) {
    for (int k = 0; k < 3; k++)
      a[k + 1] = a[k] + t;
    for (int i = 1; i < n; i++)
      b[i] = 0.5 * (a[i - 1] + a[i + 1]);
    for (int i = 1; i < n; i++)
      a[i] = b[i];
  }
#pragma nomp for name("fixed_inner")
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 8; k++)
      state[k] = 0.5 * state[k] + a[i] * k;
#pragma nomp for name("short_inner")
  for (int i = 0; i < n; i++)
    for (int k = 0; k < few; k++)
      state[k] = 0.25 * state[k] + a[i] * k;
#pragma nomp for name("sum_until") reduce("sum", "+")
  for (int t = 0; t < steps; t++) {
    if (a[t] < 0)
      break;
    for (int i = 0; i < n; i++)
      sum += a[i] * b[i] + t;
  }
#pragma nomp for name("solver")
  for (int t = 0; t < steps; t++) {
    if (a[0] < 0)
      break;
    for (int i = 0; i < n; i++)
      a[i] = 0.5 * a[i] + b[i];
  }
#pragma nomp for name("beside")
  for (int t = 0; t < steps; t++) {
    for (int k = 0; k < few; k++)
      b[k] = t;
    for (int i = 1; i < n; i++)
      b[i] = 0.5 * b[i - 1] + a[i];
  }
#pragma nomp for name("shifted")
  for (int t = 0; t < steps; t++)
    for (int i = 0; i < n; i++)
      a[i + few] = 0.5 * a[i] + 0.25 * b[i];
#pragma nomp for name("one_row")
  for (int row = 0; row < argc - 1; row++)
    for (int i = 1; i < n; i++)
      b[row * n + i] = 0.5 * b[row * n + i - 1] + 0.25 * a[i] + 0.125 * a[i - 1] + 0.125 * a[i + 1];
#pragma nomp update(from: a[0, n], b[0, n], state)
  printf("%g %g %g %g\n", a[n - 1], b[n - 1], state[7], sum);
  return 0;
}
