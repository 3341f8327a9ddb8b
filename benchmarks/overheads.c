// What a launch, a small reduction and a large transfer cost. Usage: overheads [doubles to transfer]
#include "../examples/example.h"

enum { CALLS = 2000 };

static void touch(int n, real *a) {
#pragma nomp for name("touch")
  for (int i = 0; i < n; i++) a[i] += 1;
}

static double dot(int n, const real *a) {
  double sum = 0;
#pragma nomp for name("dot") reduce("sum", "+")
  for (int i = 0; i < n; i++) sum += a[i] * a[i];
  return sum;
}

static void to_device(real *a, size_t n) {
#pragma nomp update(to: a[0, n])
}

static void to_host(real *a, size_t n) {
#pragma nomp update(from: a[0, n])
}

int main(int argc, char **argv) {
  const size_t n = argument(argc, argv, 1, 1 << 20);
  real *small = random_array(4096), *large = random_array(n), *moving = random_array(64);
  double sum = 0;
  TIMED("reduction", for (int call = 0; call < CALLS; call++) sum = dot(4096, small));
  TIMED("launch", for (int call = 0; call < CALLS; call++) touch(32, small));
  TIMED("changing", for (int call = 0; call < CALLS; call++) touch(32 + call % 8, moving + call % 4));
  TIMED("to_device", to_device(large, n));
  TIMED("to_host", to_host(large, n));
  printf("reduction %.9e\n", sum);
  print_checksum("launch", small, 4096);
  print_checksum("changing", moving, 64);
  print_checksum("transfer", large, n);
}
