// Pointers in a mapped struct are read from the host, also after a kernel has scattered into an array member before them.
#include <stdio.h>

struct state {
  long hits[16];
  double *current, *next;
};

int main(void) {
  double a[4] = {1, 1, 1, 1}, b[4] = {0};
  int key[4] = {3, 1, 2, 0};
  struct state state = {{0}, a, b}, *s = &state;
#pragma nomp update(to: state, a, b, key)
  for (int step = 0; step < 4; step++) {
#pragma nomp for independent("i")
    for (int i = 0; i < 4; i++)
      s->hits[key[i]]++;
#pragma nomp for
    for (int i = 0; i < 4; i++)
      s->next[i] = 2 * s->current[i];
    double *old = s->current;
    s->current = s->next;
    s->next = old;
  }
#pragma nomp update(from: a, b)
  printf("%g %g\n", a[0], b[0]);
  return 0;
}
