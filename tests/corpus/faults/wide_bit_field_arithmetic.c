// gcc computes with a bit-field wider than `int` in the field's own width.
#include <stdio.h>

struct stamp { unsigned long ticks : 40; };

int main(void) {
  struct stamp s = {0xffffffffffUL};
  unsigned long out[2];
#pragma nomp update(alloc: out)
#pragma nomp for
  for (int i = 0; i < 2; i++)
    out[i] = i ? s.ticks << 8 : ~s.ticks;
#pragma nomp update(from: out)
  printf("%lx %lx\n", out[0], out[1]);
  return 0;
}
