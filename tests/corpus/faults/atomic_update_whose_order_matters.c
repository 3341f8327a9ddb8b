// An integer update that does not commute gives C's result only in the order of the iterations.
// may-refuse: atomic
#include <stdio.h>

int main(void) {
  unsigned hash[1] = {1};
#pragma nomp update(to: hash)
#pragma nomp for
  for (int i = 0; i < 4000000; i++) {
#pragma nomp atomic
    hash[0] = hash[0] * 31 + i;
  }
#pragma nomp update(from: hash)
  printf("%u\n", hash[0]);
  return 0;
}
