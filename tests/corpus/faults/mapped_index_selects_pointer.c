// A mapped local that one kernel reduces has that value in the next, both as a number and as the index of a pointer.
#include <stdio.h>

int main(void) {
  double a[2] = {1, 1}, b[2] = {2, 2}, *rows[2] = {a, b}, out[2];
  int best = 0, *best_address = &best;
#pragma nomp update(to: a, b, best_address[0, 1])
#pragma nomp update(alloc: out)
#pragma nomp for reduce("best", "max")
  for (int i = 0; i < 2; i++)
    best = i > best ? i : best;
#pragma nomp for
  for (int i = 0; i < 2; i++)
    out[i] = rows[best][i] + 10 * best;
#pragma nomp update(from: out, best_address[0, 1])
  printf("%g\n", out[0]);
  return 0;
}
