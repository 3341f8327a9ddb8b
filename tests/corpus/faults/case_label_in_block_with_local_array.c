// A `case` may enter a block that declares an array.
#include <stdio.h>

static void twice(double *a, int n) {
#pragma nomp update(to: a[0, n])
#pragma nomp for
  for (int i = 0; i < n; i++)
    a[i] *= 2;
#pragma nomp update(from: a[0, n])
#pragma nomp update(free: a[0, n])
}

static double pick(int choice) {
  switch (choice) {
  case 0: {
    double pair[2];
    pair[0] = pair[1] = 1;
    twice(pair, 2);
    return pair[1];
  case 1:
    return 5;
  }
  }
  return 0;
}

int main(void) {
  printf("%g %g\n", pick(0), pick(1));
  return 0;
}
