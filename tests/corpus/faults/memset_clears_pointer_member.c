// `memset` over a local struct makes its pointer members null, wherever they lie in it.
#include <stdio.h>
#include <string.h>

struct span { int length; double *first; };

int main(void) {
  double x[2] = {1, 2};
#pragma nomp update(to: x)
#pragma nomp for
  for (int i = 0; i < 2; i++) {
    struct span span = {1, x + i};
    if (i)
      memset(&span, 0, sizeof span);
    x[i] = span.first ? *span.first : -1;
  }
#pragma nomp update(from: x)
  printf("%g %g\n", x[0], x[1]);
  return 0;
}
