// One kernel copies the bytes of a struct that have changed, and the next reads a member by name.
#include <stdio.h>

#define N 100000
static struct settings {
  int steps;
  double scale;
} current = {1, 2}, next = {3, 4};
static double out[N];

static void patch(unsigned char *to, const unsigned char *from, int size) {
#pragma nomp for
  for (int k = 0; k < size; k++)
    if (to[k] != from[k])
      to[k] = from[k];
}

int main(void) {
#pragma nomp update(to: current, next, out)
  patch((unsigned char *)&current, (const unsigned char *)&next, sizeof current);
#pragma nomp for
  for (int i = 0; i < N; i++)
    out[i] = current.scale * i;
#pragma nomp update(from: out)
  printf("%g\n", out[5]);
  return 0;
}
