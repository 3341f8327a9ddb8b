// Each trip of `shift` sees what the one before wrote, also when the array is a member of a struct.
#include <stdio.h>

struct row {
  unsigned cell[200];
};

static struct row table[3];

int main(void) {
  int width = 64, rows = 3;
#pragma nomp update(to: table)
#pragma nomp for
  for (int r = 0; r < rows; r++)
    for (int shift = 0; shift < width; shift++)
      for (int j = 0; j < width; j++)
        table[r].cell[j + shift] = table[r].cell[j + shift] * 3 + j;
#pragma nomp update(from: table)
  printf("%u %u\n", table[0].cell[40], table[2].cell[70]);
  return 0;
}
