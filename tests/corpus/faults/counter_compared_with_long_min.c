// Every counter value lies between LONG_MIN and LONG_MAX, the usual way to say "no limit".
#include <limits.h>
#include <stdio.h>

static int inside[500];

static void mark(long low, long high, int n) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    inside[i] = i >= low && i <= high;
}

int main(void) {
  int count = 0;
#pragma nomp update(to: inside)
  mark(LONG_MIN, LONG_MAX, 500);
#pragma nomp update(from: inside)
  for (int i = 0; i < 500; i++)
    count += inside[i];
  printf("%d\n", count);
  return 0;
}
