// Each iteration stores a short run of a row, and between those stores an element that may be in the run.
#include <stdio.h>

static int b[40][40];
static long y[40][40];

static void fill(int n, int columns, int b[][columns]) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < 9; j++) {
      b[i][i + 2] = y[i][j];
      b[i][j] = -4;
    }
}

int main(void) {
  for (int k = 0; k < 1600; k++)
    y[k / 40][k % 40] = k;
#pragma nomp update(to: b, y)
  fill(36, 40, b);
#pragma nomp update(from: b)
  for (int i = 0; i < 36; i++)
    printf("%d\n", b[i][i + 2]);
  return 0;
}
