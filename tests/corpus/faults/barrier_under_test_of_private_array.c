// Each work item's own array steers a loop whose sums need barriers.
// may-refuse: divergent-barrier
#include <stdio.h>
#define N 256
int main(void) {
  static int first[N + 1];
  static double a[2000], y[N];
  for (int i = 0; i < N; i++) first[i + 1] = first[i] + 1 + i * 7 % 5;
  for (int i = 0; i < 2000; i++) a[i] = i % 13;
#pragma nomp update(to: first, a, y)
#pragma nomp for neighbours(i, k)
  for (int i = 0; i < N; i++) {
    int span[2];
    span[0] = first[i];
    span[1] = first[i + 1];
    for (int cell = span[0]; cell < span[1]; cell++) {
      double s = 0;
      for (int k = 0; k < 16; k++) s += a[cell + k];
      y[i] += s * s;
    }
  }
#pragma nomp update(from: y)
  double t = 0;
  for (int i = 0; i < N; i++) t += y[i] * (i + 1);
  printf("%.0f\n", t);
}
