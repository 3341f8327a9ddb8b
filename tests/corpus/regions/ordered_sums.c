// Floating-point sums keep their order to the last bit, while their costly terms are found in parallel.
// parallel-count: 4
// flags: -ffp-contract=off
#include <math.h>
#include <stdio.h>

enum { N = 700 };
static double x[N], force[N], pixel[N][40];

static double costly(double v) {
  for (int k = 0; k < 30; k++) v = v * 0.9 + 1 / (2 + v * v);
  return v;
}

static double energy(int n) {
  double total = 0;
  for (int i = 0; i < n; i++) {
    double own = 0, pull[2] = {0};
    for (int j = 0; j < n; j++) own += 1 / (1 + fabs(x[i] - x[j])), pull[j % 2] += x[j];
    force[i] = pull[0] - pull[1];
    total -= own;
  }
  return total;
}

int main(void) {
  float narrow = 0;
  double sum = 0, smoothed = 1, most = -1, signed_zero = -0.0;
  int any = 0, count = 0;
  for (int i = 0; i < N; i++) x[i] = i * 0.37 - 50;
#pragma nomp region
  {
    sum = energy(N);
    for (int i = 3; i < N; i++) {
      const double v = costly(x[i]) + x[i];
      if (v < -20) continue;
      narrow += v;
      if (i % 3) sum += v / 3;
      else sum *= 1 + v * 1e-6;
      if (v > 1e9) signed_zero += v;
    }
    for (int y = N - 1; y >= 0; y--)
      for (int c = 1; c < 40; c++) {
        pixel[y][c] = costly(x[y] + c);
        smoothed = 0.5 * smoothed + pixel[y][c];
      }
    for (int i = 0; i < N; i++) {
      const double v = costly(force[i] + x[i]);
      if (v > most) most = v;
      if (v > 3) any = 1, count++;
      sum += v;
    }
  }
  printf("%a %a %a %a %a %d %d\n", narrow, sum, smoothed, most, signed_zero, any, count);
  return 0;
}
