// A mapping whose memory was freed says nothing of the next block at that address, in directives too.
// flags: -fnomp-openmp
#include <stdio.h>
#include <stdlib.h>

static void first(int n) {
  double *a = malloc(n * sizeof *a);
  for (int i = 0; i < n; i++)
    a[i] = 1;
#pragma nomp update(to: a[0, n])
#pragma nomp for
  for (int i = 0; i < n; i++)
    a[i] *= 2;
#pragma nomp update(from: a[0, n])
  printf("%g\n", a[3]);
  free(a);
}

int main(void) {
  int n = 1000;
  first(n);
  double *b = malloc(n * sizeof *b);
  for (int i = 0; i < n; i++)
    b[i] = 7;
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    b[i] += 1;
  printf("%g\n", b[3]);
#pragma omp target teams distribute parallel for map(tofrom: b[0:n])
  for (int i = 0; i < n; i++)
    b[i] += 1;
  printf("%g\n", b[3]);
  return 0;
}
