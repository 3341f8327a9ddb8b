// The host's flags hold for types that only the kernel names, and for a running hash.
// flags: -fpack-struct=2 -fno-strict-overflow
// parallel: hashes
#include <stdio.h>

int main(int argc, char **argv) {
  int out[1000], n = 999 + argc, hash = 2147483000;
#pragma nomp update(alloc: out)
#pragma nomp for name("hashes")
  for (int i = 0; i < n; i++) {
    struct { char tag; double value; } local;
    hash += 123456789;
    out[i] = hash / 7 + (hash < 0) + sizeof local;
  }
#pragma nomp update(from: out)
  printf("%d %d %d\n", out[0], out[17], out[999]);
  return 0;
}
