/* A time loop inside a kernel, one whose sweeps use its counter, and one around two kernels. */
#include <stdio.h>

enum { N = 200000, STEPS = 1001 };
static unsigned a[N], b[N];

static void sweep(unsigned *to, const unsigned *from) {
#pragma nomp for name("sweep")
  for (int i = 1; i < N - 1; i++) to[i] = from[i - 1] * 3 + from[i + 1];
}

int main(void) {
  for (int i = 0; i < N; i++) a[i] = 7u * i * i;
#pragma nomp update(to: a, b)
  for (unsigned factor = 3; factor < 6; factor += 2) {
#pragma nomp for name("alike")
    for (int t = 0; t < STEPS; t++) {
      for (int i = 1; i < N - 1; i++) b[i] = a[i - 1] * factor + a[i + 1];
      for (int i = 1; i < N - 1; i++) a[i] = b[i - 1] - b[i + 1] * 2;
    }
#pragma nomp sync
  }
#pragma nomp for name("counting")
  for (int t = 0; t < STEPS; t++) {
    for (int i = 1; i < N - 1; i++) b[i] = a[i - 1] * 3 + a[i + 1] + t;
    for (int i = 1; i < N - 1; i++) a[i] = b[i - 1] - b[i + 1] * 2;
  }
#pragma nomp sync
  for (int t = 0; t < STEPS; t++) sweep(b, a), sweep(a, b);
#pragma nomp update(from: a)
  unsigned sum = 0;
  for (int i = 0; i < N; i++) sum = sum * 31 + a[i];
  printf("sum %u\n", sum);
}
