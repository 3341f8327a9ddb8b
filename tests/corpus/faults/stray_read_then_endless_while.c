// A read past the mapping yields a time step of 0.
// may-refuse: dt
#include <stdio.h>
int main(void) {
  static double dts[100];
  static int cell[990], steps[990];
  double *dt = dts;
  for (int i = 0; i < 990; i++) dt[cell[i] = 1 + i % 99] = 0.25; // cells are numbered from 1
#pragma nomp update(to: dt[0, 99], cell, steps)                  // one short
#pragma nomp for
  for (int i = 0; i < 990; i++) {
    double h = dt[cell[i]], t = 0;
    while (t < 1) t += h, steps[i]++;
  }
#pragma nomp update(from: steps)
  long sum = 0;
  for (int i = 0; i < 990; i++) sum += steps[i];
  printf("%ld\n", sum);
}
