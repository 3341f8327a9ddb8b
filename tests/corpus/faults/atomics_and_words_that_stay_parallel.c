// Atomic updates that commute, and words that do not overlap, still run in parallel.
// parallel: counters pitched
#include <stdio.h>

static unsigned counters[3];
static float total[1];
static _Alignas(4) char image[50 * 48];

static void fill(int rows, int columns, long pitch) {
#pragma nomp for name("pitched")
  for (int row = 0; row < rows; row++)
    for (int column = 0; column < columns; column++)
      ((int *)(image + row * pitch))[column] = row + column;
}

int main(int argc, char **argv) {
  unsigned modulus = 1000 + argc;
#pragma nomp update(to: counters, total, image)
#pragma nomp for name("counters")
  for (int i = 0; i < 30000; i++) {
#pragma nomp atomic
    counters[i % 3] = (counters[i % 3] + 1) % modulus;
#pragma nomp atomic
    total[0] += 0.5;
  }
  fill(50, 10, 48);
#pragma nomp update(from: counters, total, image)
  printf("%u %g %d\n", counters[2], total[0], image[49 * 48 + 36]);
  return 0;
}
