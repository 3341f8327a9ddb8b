// In GNU C the value for a range of elements in an initializer is evaluated only once.
// may-refuse: designator range
#include <stdio.h>

int main(void) {
  int out[2] = {0};
#pragma nomp update(to: out)
#pragma nomp for
  for (int i = 0; i < 2; i++) {
    int ticket = i + 1;
    int copies[4] = {[0 ... 3] = ticket++};
    out[i] = 10 * copies[3] + ticket;
  }
#pragma nomp update(from: out)
  printf("%d %d\n", out[0], out[1]);
  return 0;
}
