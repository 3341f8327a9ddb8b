// In each sweep over a row, the iteration on the antidiagonal folds its element into the row's checksum.
#include <stdio.h>

#define ROWS 200
#define N 64
static double a[ROWS][N], check[ROWS];

int main(void) {
  int n = N;
  for (int i = 0; i < ROWS; i++)
    for (int j = 0; j < N; j++)
      a[i][j] = i + j;
#pragma nomp update(to: a, check)
#pragma nomp for
  for (int i = 0; i < ROWS; i++)
    for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++) {
        a[i][j] += 1;
        if (j == n - 1 - k)
          check[i] = 0.5 * check[i] + a[i][j] * j;
      }
#pragma nomp update(from: check)
  printf("%g %g\n", check[0], check[ROWS - 1]);
  return 0;
}
