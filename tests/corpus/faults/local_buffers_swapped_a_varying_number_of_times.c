// An iteration may swap two local buffers a number of times that is a remainder of its counter.
#include <stdio.h>

static float out[300];

int main(void) {
  int n = 300;
#pragma nomp update(to: out)
#pragma nomp for
  for (int i = 0; i < n; i++) {
    float first[16], second[16], *old = first, *new = second;
    for (int j = 0; j < 16; j++)
      old[j] = j + i;
    for (int t = 0; t < i % 4; t++) {
      for (int j = 0; j < 16; j++)
        new[j] = old[j] + old[15 - j];
      float *swap = old;
      old = new;
      new = swap;
    }
    out[i] = old[3];
  }
#pragma nomp update(from: out)
  printf("%g %g\n", out[77], out[299]);
  return 0;
}
