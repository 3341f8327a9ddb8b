// A read past the mapping yields a divisor of 0.
// may-refuse: count
#include <stdio.h>
int main(void) {
  static int counts[100], cell[990], share[990];
  int *count = counts;
  for (int i = 0; i < 990; i++) count[cell[i] = 1 + i % 99]++; // cells are numbered from 1
#pragma nomp update(to: count[0, 99], cell, share)            // one short
#pragma nomp for
  for (int i = 0; i < 990; i++) share[i] = 3000 / count[cell[i]];
#pragma nomp update(from: share)
  long sum = 0;
  for (int i = 0; i < 990; i++) sum += share[i];
  printf("%ld\n", sum);
}
