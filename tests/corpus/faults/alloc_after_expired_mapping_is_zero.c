// Memory from `alloc` starts as zeros, also where a dead array of the same size was mapped.
#include <stdio.h>
#include <stdlib.h>

static int on_heap(int n) {
  int *bins = calloc(300, sizeof *bins);
#pragma nomp update(alloc: bins[0, 300])
#pragma nomp for
  for (int i = 0; i < n; i++) {
#pragma nomp atomic
    bins[i % 300]++;
  }
#pragma nomp update(from: bins[0, 300])
  int count = bins[3];
  free(bins);
  return count;
}

__attribute__((noinline)) static int on_stack(int n) {
  int bins[16] = {0};
#pragma nomp update(alloc: bins)
#pragma nomp for
  for (int i = 0; i < n; i++) {
#pragma nomp atomic
    bins[i % 16]++;
  }
#pragma nomp update(from: bins)
  return bins[3];
}

int main(void) {
  for (int turn = 0; turn < 3; turn++)
    printf("%d %d\n", on_heap(3000), on_stack(160));
  return 0;
}
