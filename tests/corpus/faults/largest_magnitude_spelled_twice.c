// A maximum may spell its value twice, also where that value calls a function.
// parallel: tested chosen inlined
#include <stdio.h>
#include <stdlib.h>

#define MAX(a, b) ((a) > (b) ? (a) : (b))

static int a[1000], b[1000];

static int digits(int value) {
  if (value < 0)
    return 0;
  int count = 1;
  while (value /= 10)
    count++;
  return count;
}

int main(void) {
  double largest = 0.5;
  int apart = 0, longest = 0;
  for (int i = 0; i < 1000; i++)
    a[i] = i * 37 % 501 - 400, b[i] = i % 90;
#pragma nomp update(to: a, b)
#pragma nomp for name("tested") reduce(largest, "max")
  for (int i = 0; i < 1000; i++)
    if (abs(a[i]) * 0.25f > largest)
      largest = abs(a[i]) * 0.25f;
#pragma nomp for name("chosen") reduce(apart, "max")
  for (int i = 0; i < 1000; i++)
    apart = MAX(apart, abs(a[i] - b[i]));
#pragma nomp for name("inlined") reduce(longest, "max")
  for (int i = 0; i < 1000; i++)
    longest = MAX(digits(a[i]), longest);
  printf("%g %d %d\n", largest, apart, longest);
  return 0;
}
