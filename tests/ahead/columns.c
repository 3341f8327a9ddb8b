/* Each thread sums a strip of the columns, so the best width depends on how many threads there are. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 4000;
  float *a = malloc(n * n * sizeof *a), *sums = calloc(n, sizeof *sums);
  for (int at = 0; at < n * n; at++) a[at] = 1;
#pragma nomp update(to: a[0, n * n], sums[0, n])
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) sums[j] += a[i * n + j];
#pragma nomp update(from: sums[0, n])
  printf("%g\n", sums[n - 1]);
}
