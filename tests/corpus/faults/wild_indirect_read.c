// A loaded subscript far outside the mapping is an error that names the kernel.
// refuses: gather
#include <stdio.h>

static int column[100];
static double x[100], y[100];

int main(void) {
  column[57] = 2000000000;
#pragma nomp update(to: column, x, y)
#pragma nomp for name("gather")
  for (int i = 0; i < 100; i++)
    y[i] = x[column[i]];
#pragma nomp update(from: y)
  printf("%g\n", y[57]);
  return 0;
}
