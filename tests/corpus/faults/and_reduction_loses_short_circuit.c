// The first update of `ok` is what keeps the second from dividing by zero.
#include <stdio.h>
int main(void) {
  static int size[1000], block[1000];
  int n = 1000, ok = 1;
  for (int i = 0; i < n; i++) size[i] = 64 * i, block[i] = i == 500 ? 0 : 8;
#pragma nomp update(to: size, block)
#pragma nomp for reduce(ok, "&&")
  for (int i = 0; i < n; i++) {
    ok = ok && block[i] != 0;
    ok = ok && size[i] % block[i] == 0;
  }
  printf("%d\n", ok);
}
