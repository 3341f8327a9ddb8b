// `memcpy` reads and writes words at any byte.
// parallel: unpack
#include <stdio.h>
#include <string.h>

static unsigned char packed[7001], copied[7001];

int main(void) {
  for (int i = 0; i < 7001; i++)
    packed[i] = i * 31;
#pragma nomp update(to: packed, copied)
#pragma nomp for name("unpack")
  for (int i = 0; i < 1000; i++) {
    unsigned word;
    memcpy(&word, packed + 7 * i + 1, sizeof word);
    word += i;
    memcpy(copied + 7 * i + 2, &word, sizeof word);
  }
#pragma nomp update(from: copied)
  printf("%d %d\n", copied[9], copied[6998]);
  return 0;
}
