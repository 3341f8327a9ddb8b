// The host sees a kernel's last writes through a pointer to an array member, and in `sizeof` of a VLA.
#include <stdio.h>

struct item {
  int part[2], weight;
};

int main(void) {
  struct item last = {{1, 2}, 3}, items[2] = {{{4, 5}, 6}, {{7, 8}, 9}};
  int *parts = last.part, out[2] = {0}, length = 1;
#pragma nomp update(to: items, out)
#pragma nomp for
  for (int i = 0; i < 2; i++) {
    last = items[i];
    length = i + 5;
    out[i] = last.weight + length;
  }
#pragma nomp update(from: out)
  printf("part %d\n", parts[0]);
  if (out[1] > 0)
    printf("size %zu\n", sizeof(char[length]));
  return 0;
}
