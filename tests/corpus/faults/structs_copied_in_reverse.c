// An array is read from both ends. GCC bases one address on 0, and may then drop the whole kernel.
#include <stdio.h>

struct part { double low; _Bool is_set; };
struct record { unsigned cell[80]; unsigned short id; struct part part; };

static void mix(int n, struct record *a, const struct record *b) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    a[i] = b[n - 1 - i];
    struct record own = b[i];
    a[i].part = b[i].part;
    a[i].cell[1] += own.cell[i % 40];
  }
}

int main(void) {
  static struct record all[8];
  for (int k = 0; k < 8; k++)
    for (int j = 0; j < 80; j++) all[k].cell[j] = 100 * k + j;
#pragma nomp update(to: all)
  mix(3, all, all + 4);
#pragma nomp update(from: all)
  printf("%u %u\n", all[0].cell[1], all[2].cell[7]);
}
