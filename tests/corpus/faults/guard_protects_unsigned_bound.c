// Sums `width - 1` neighbours of each positive point, and skips the sum when the unsigned width is 0.
#include <stdio.h>

#define N 100000
static double in[N + 16], out[N];

static void smooth(unsigned width) {
#pragma nomp for
  for (unsigned i = 0; i < N; i++) {
    double sum = in[i];
    if (in[i] > 0 && width > 0)
      for (unsigned k = 0; k < width - 1; k++)
        sum += in[i + k + 1];
    out[i] = sum;
  }
#pragma nomp update(from: out)
  printf("%g\n", out[5]);
}

int main(void) {
  for (int i = 0; i < N + 16; i++)
    in[i] = i % 7;
#pragma nomp update(to: in, out)
  smooth(4);
  smooth(0);
  return 0;
}
