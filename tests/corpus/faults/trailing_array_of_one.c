// A last member `data[1]` in an over-allocated struct is a flexible array, as GNU C takes it.
#include <stdio.h>
#include <stdlib.h>

struct vector { int n; double data[1]; };

int main(void) {
  double out[8];
  struct vector *v = malloc(sizeof *v + 7 * sizeof(double));
  v->n = 8;
  for (int i = 0; i < 8; i++)
    v->data[i] = i;
#pragma nomp update(alloc: out)
#pragma nomp update(to: v->data[0, 8])
#pragma nomp for
  for (int i = 0; i < v->n; i++)
    out[i] = v->data[i];
#pragma nomp update(from: out)
  printf("%g\n", out[7]);
  return 0;
}
