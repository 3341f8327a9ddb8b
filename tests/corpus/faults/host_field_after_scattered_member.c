// A struct's scalar goes in by value, also after a kernel has scattered into the array member before it.
#include <stdio.h>

struct histogram {
  double bin[1000], weight;
};

int main(void) {
  struct histogram h = {{0}, 1};
  int key[4] = {1, 5, 9, 2};
#pragma nomp update(to: h, key)
  for (int pass = 1; pass <= 3; pass++) {
    h.weight = pass;
#pragma nomp for independent("i")
    for (int i = 0; i < 4; i++)
      h.bin[key[i]] += h.weight;
  }
#pragma nomp update(from: h.bin)
  printf("%g\n", h.bin[5]);
  return 0;
}
