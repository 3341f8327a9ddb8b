// A function from another file is not taken for the `__builtin_` of the same name.
// second-unit: -DSECOND
// may-refuse: parity
#include <stdio.h>

int parity(int l);

#ifdef SECOND
int parity(int l) { return l % 2 ? -1 : 1; }
#else
int main(void) {
  int sign[4];
#pragma nomp update(alloc: sign)
#pragma nomp for
  for (int l = 0; l < 4; l++)
    sign[l] = parity(l);
#pragma nomp update(from: sign)
  printf("%d %d %d %d\n", sign[0], sign[1], sign[2], sign[3]);
  return 0;
}
#endif
