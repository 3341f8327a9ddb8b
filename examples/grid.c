// Vector kernels. Usage: grid [length]
#include "example.h"

static void triad(int n, real *a, const real *b, const real *c, real scale) {
  KERNEL(name("triad"), grid_loop(i))
  for (int i = 0; i < n; i++) a[i] = b[i] + scale * c[i];
}

static double dot(int n, const real *a, const real *b) {
  double sum = 0;
  KERNEL(name("dot") reduce("sum", "+"), grid_loop(i))
  for (int i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

int main(int argc, char **argv) {
  const int n = argument(argc, argv, 1, 100003);
  real *a = random_array(n), *b = random_array(n), *c = random_array(n);
  double product = 0;
  TIMED("triad", triad(n, a, b, c, 3));
  TIMED("dot", product = dot(n, a, b));
  print_checksum("triad", a, n);
  printf("dot %.9e\n", product);
}
