// A function's address compares as on the host, and a string literal that a kernel stores can be printed.
// may-refuse: address
#include <stdio.h>

static double square(double x) { return x * x; }
static double cube(double x) { return x * x * x; }
struct term { double (*shape)(double); int power; const char *label; };

int main(void) {
  struct term terms[2] = {{square, 0, ""}, {cube, 0, ""}};
#pragma nomp update(to: terms)
#pragma nomp for
  for (int i = 0; i < 2; i++) {
    terms[i].power = terms[i].shape == square ? 2 : 3;
    terms[i].label = i ? "odd" : "even";
  }
#pragma nomp update(from: terms)
  printf("%d %d %s\n", terms[0].power, terms[1].power, terms[0].label);
  return 0;
}
