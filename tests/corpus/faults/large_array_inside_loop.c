// Each iteration may declare an 80 kB array of its own, which fits easily on an ordinary stack.
#include <stdio.h>

static unsigned picked[64];

int main(void) {
  int n = 64;
#pragma nomp update(to: picked)
#pragma nomp for
  for (int i = 0; i < n; i++) {
    unsigned work[20000];
    for (int j = 0; j < 20000; j++)
      work[j] = j ? work[j - 1] + i : 1;
    picked[i] = work[i * 977 % 20000];
  }
#pragma nomp update(from: picked)
  printf("%u\n", picked[63]);
  return 0;
}
