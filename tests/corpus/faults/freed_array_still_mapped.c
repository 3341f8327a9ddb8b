// A struct that was never mapped is read from the host, also where `malloc` reuses an array that was freed while mapped.
#include <stdio.h>
#include <stdlib.h>

struct settings { int n; double scale; };

static void warm_up(void) {
  double *t = malloc(2 * sizeof *t);
  t[0] = t[1] = 7;
#pragma nomp update(to: t[0, 2])
#pragma nomp for
  for (int i = 0; i < 2; i++)
    t[i] *= 2;
#pragma nomp update(from: t[0, 2])
  printf("%g\n", t[0]);
  free(t);
}

int main(void) {
  double out[8];
#pragma nomp update(alloc: out)
  warm_up();
  struct settings *s = malloc(sizeof *s);
  *s = (struct settings){8, 3};
#pragma nomp for
  for (int i = 0; i < 8; i++)
    out[i] = s->scale;
#pragma nomp update(from: out)
  printf("%g\n", out[7]);
  return 0;
}
