// An update just beyond the range that `reduce` names is an error, and is not lost.
// refuses: bins
#include <stdio.h>

static int bin_of[5000], bins[9];

int main(void) {
  bin_of[4321] = 8;
#pragma nomp update(to: bin_of)
#pragma nomp for reduce(bins[0, 8], "+")
  for (int i = 0; i < 5000; i++)
    bins[bin_of[i]]++;
  printf("%d\n", bins[8]);
  return 0;
}
