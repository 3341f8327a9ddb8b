// Sums, extrema, flags and searches in a parallel loop come back with no `reduction` clause.
// flags: -fopenacc
// parallel-count: 3
#include <math.h>
#include <stdio.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
enum { N = 300 };

static float a[N][N];

int main(void) {
  double sum = 1;
  float least = 1e9f, best = 0;
  int count = 0, is_odd = 0, row = -1, mine = 5;
  for (int i = 0; i < N * N; i++) a[i / N][i % N] = 3 + i * 37 % 1001;
#pragma acc parallel loop
  for (int j = 0; j < N; j++) {
#pragma acc loop
    for (int i = 0; i < N; i++) {
      sum += a[j][i];
      least = MIN(a[j][i], least);
      if (a[j][i] > 500) count++;
      if (a[j][i] == 77) is_odd = 1;
    }
  }
  printf("%.0f %g %d %d\n", sum, least, count, is_odd);
#pragma acc parallel
  {
#pragma acc loop gang
    for (int j = 0; j < N; j++)
      for (int i = 0; i < N; i++)
        if (fabsf(a[j][i]) > best) best = fabsf(a[j][i]), row = j;
  }
  printf("%g %d\n", best, row);
#pragma acc kernels
  for (int j = 0; j < N; j++)
    if (a[j][j] <= least + 20 * mine) row = j;
#pragma acc parallel loop
  for (int j = 0; j < N; j++) sum -= a[j][mine];
  printf("%d %.0f\n", row, sum);
  return 0;
}
