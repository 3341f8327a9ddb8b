// An inner loop whose constant bounds leave it empty runs no iteration, also where work items share it.
#include <stdio.h>

enum { ROWS = 200, WIDTH = 64 };
static double a[ROWS * WIDTH], b[ROWS * WIDTH];

static void reverse(int n, int padded) {
#pragma nomp for jit("padded")
  for (int i = 0; i < n; i++) {
    double t[WIDTH];
    for (int j = 0; j < WIDTH; j++)
      t[j] = a[i * WIDTH + j];
    for (int j = WIDTH; j < padded; j++)
      t[j - WIDTH] = -1;
    for (int j = 0; j < WIDTH; j++)
      b[i * WIDTH + j] = t[WIDTH - 1 - j];
  }
}

int main(void) {
  for (int i = 0; i < ROWS * WIDTH; i++)
    a[i] = i % 17;
#pragma nomp update(to: a, b)
  reverse(ROWS, 0);
#pragma nomp update(from: b)
  printf("%.0f %.0f\n", b[0], b[100]);
  return 0;
}
