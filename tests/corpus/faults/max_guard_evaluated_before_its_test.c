// The comparison with the running maximum is what keeps the second test from dividing by zero.
#include <stdio.h>
int main(void) {
  static int width[1000];
  int n = 1000, total = 840, best = 0;
  for (int i = 0; i < n; i++) width[i] = i % 9;
#pragma nomp update(to: width)
#pragma nomp for reduce(best, "max")
  for (int i = 0; i < n; i++)
    if (width[i] > best && total % width[i] == 0) best = width[i];
  printf("%d\n", best);
}
