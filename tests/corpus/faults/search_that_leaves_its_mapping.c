// A search for an element beyond the mapping ends with an error, and does not run for ever.
// refuses: sorted
#include <stdio.h>

static int sorted[100], place[8];

int main(void) {
  for (int i = 0; i < 100; i++)
    sorted[i] = i;
#pragma nomp update(to: sorted[0, 50], place)
#pragma nomp for
  for (int i = 0; i < 8; i++) {
    unsigned char k = 0;
    while (sorted[k] < 10 * i)
      k++;
    place[i] = k;
  }
#pragma nomp update(from: place)
  printf("%d\n", place[7]);
  return 0;
}
