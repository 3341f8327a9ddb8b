// A function's static variable has the value that the host last gave it, and not its initialiser's.
// may-refuse: static
#include <stdio.h>

struct settings { double scale; };

static struct settings *settings(void) {
  static struct settings only = {1};
  return &only;
}

static double level(int set, double value) {
  static double kept = 1;
  if (set)
    kept = value;
  return kept;
}

int main(void) {
  double x[2], y[2];
  settings()->scale = 3;
  level(1, 5);
#pragma nomp update(alloc: x, y)
#pragma nomp for
  for (int i = 0; i < 2; i++) {
    x[i] = settings()->scale;
    y[i] = level(0, 0);
  }
#pragma nomp update(from: x, y)
  printf("%g %g\n", x[1], y[1]);
  return 0;
}
