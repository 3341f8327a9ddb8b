// A loop reads what the loop before it wrote through an overlapping argument, with or without `jit`.
#include <stdio.h>

static void relay(int width, int written[][width], int shifted[][width], const int *stop, int *total) {
#pragma nomp for jit("width")
  for (int step = 0; step < 4; step++) {
    if (stop[0])
      break;
    for (int j = 0; j < width; j++)
      written[0][j] = (step + 1) * 1000 + j;
    for (int j = 0; j < width; j++)
      total[j] += shifted[0][width - 1 - j];
  }
}

int main(void) {
  int pool[200] = {0}, total[64] = {0}, stop[1] = {0};
#pragma nomp update(to: pool, total, stop)
  relay(64, (void *)pool, (void *)(pool + 1), stop, total);
#pragma nomp update(from: pool, total)
  printf("%d %d %d\n", total[1], total[30], total[63]);
  return 0;
}
