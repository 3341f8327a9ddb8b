// A kernel reads what an earlier one wrote to the mapped part of an array in a struct.
#include <stdio.h>

static struct {
  int value[8];
} holder = {{1, 2, 3, 4, 5, 6, 7, 8}};
static int out[8];

int main(void) {
#pragma nomp update(to: holder.value[2, 5], out)
#pragma nomp for
  for (int i = 2; i < 5; i++)
    holder.value[i] = 50 + i;
#pragma nomp for
  for (int i = 0; i < 8; i++)
    out[i] = holder.value[i];
#pragma nomp update(from: out)
  printf("%d %d %d\n", out[1], out[3], out[7]);
  return 0;
}
