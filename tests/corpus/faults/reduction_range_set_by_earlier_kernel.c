// A scalar that one kernel assigns has that value when a later `reduce` range names it.
// may-refuse: bins
#include <stdio.h>

static int bin_of[10], histogram[4];

int main(void) {
  int bins = 1;
#pragma nomp update(to: bin_of)
#pragma nomp for
  for (int i = 0; i < 10; i++) {
    bins = 4;
    bin_of[i] = i % bins;
  }
#pragma nomp for reduce(histogram[0, bins], "+")
  for (int i = 0; i < 10; i++)
    histogram[bin_of[i]]++;
  printf("%d %d %d %d\n", histogram[0], histogram[1], histogram[2], histogram[3]);
  return 0;
}
