// For a batch of matrices, adds up the columns, and the trace as the loop passes the diagonal.
#include <stdio.h>

#define BATCH 4
#define N 128
static double m[BATCH][N][N], column[BATCH][N], trace[BATCH];

int main(void) {
  for (int b = 0; b < BATCH; b++)
    for (int r = 0; r < N; r++)
      for (int c = 0; c < N; c++)
        m[b][r][c] = b + r + c;
#pragma nomp update(to: m, column, trace)
#pragma nomp for
  for (int b = 0; b < BATCH; b++)
    for (int r = 0; r < N; r++)
      for (int c = 0; c < N; c++) {
        column[b][c] += m[b][r][c];
        if (r == c)
          trace[b] += m[b][r][c];
      }
#pragma nomp update(from: column, trace)
  printf("%g %g %g\n", trace[0], trace[BATCH - 1], column[1][1]);
  return 0;
}
