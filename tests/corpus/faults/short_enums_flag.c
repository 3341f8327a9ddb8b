// With -fshort-enums a small enum is one byte wide, also when only the kernel names the type.
// flags: -fshort-enums
// may-refuse: -fshort-enums enum
#include <stdio.h>

enum colour { RED, GREEN, BLUE };

int main(void) {
  int out[2], code = 300;
#pragma nomp update(alloc: out)
#pragma nomp for
  for (int i = 0; i < 1; i++) {
    enum colour colour = (enum colour)code;
    out[i] = sizeof(enum colour);
    out[i + 1] = colour;
  }
#pragma nomp update(from: out)
  printf("%d %d\n", out[0], out[1]);
  return 0;
}
