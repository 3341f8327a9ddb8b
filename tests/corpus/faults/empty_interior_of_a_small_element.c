// An element too small to have an interior changes nothing.
#include <stdio.h>

static double in[64], out[64];

static void smooth(int elements, int order) {
#pragma nomp for jit("order") sem.element_loop(e) sem.dof_loop(i)
  for (int e = 0; e < elements; e++) {
    out[e * 8] = 9;
    for (int i = 1; i < order - 1; i++)
      out[e * 8 + i] = in[e * 8 + i] + 7;
  }
}

int main(void) {
#pragma nomp update(to: in, out)
  smooth(3, 1);
#pragma nomp update(from: out)
  printf("%g %g\n", out[0], out[1]);
  return 0;
}
