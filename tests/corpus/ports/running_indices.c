// A running index stays parallel beside an `assert`, and may fill scratch space. So may members with padding.
// parallel: listed window members row_sums
#include <assert.h>
#include <stdio.h>

enum { SIDE = 100, N = SIDE * SIDE };

static double a[N], b[N], sums[SIDE];
static int list[N];

static int cell(int x, int y, int z) {
  assert(x + y + z >= 0);
  return x + 30 * y + 900 * z;
}

int main(int argc, char **argv) {
  int side = 19 + argc, count = 0;
  double near[9];
  struct { double x; int id; } points[4];
  for (int i = 0; i < N; i++) a[i] = i * 37 % 101;
#pragma nomp update(to: a, b, list, sums)
#pragma nomp for name("listed")
  for (int x = 0; x < side; x++)
    for (int y = 1; y < side; y++)
      for (int z = 2; z < side; z++) list[count++] = cell(x, y, z);
#pragma nomp for name("window")
  for (int i = SIDE + 1; i < N - SIDE - 1; i++) {
    int n = 0;
    for (int r = -1; r <= 1; r++)
      for (int c = -1; c <= 1; c++) near[n++] = a[i + r * SIDE + c];
    b[i] = near[i % 9] - near[8];
  }
#pragma nomp for name("members")
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < 4; k++) points[k].x = a[i] * k, points[k].id = i;
    __typeof__(*points) one = points[i % 4];
    b[i] += one.x + one.id;
  }
// On OpenCL this ends in a store behind a loop with barriers, which PoCL can lose.
#pragma nomp for name("row_sums")
  for (int r = 0; r < SIDE; r++) {
    double sum = 0;
    for (int c = 0; c < SIDE; c++) sum += b[r * SIDE + c];
    sums[r] = sum;
  }
#pragma nomp update(from: list, sums)
  printf("%d %d %.0f %.0f\n", list[1], list[6000], sums[1], sums[SIDE - 1]);
  return 0;
}
