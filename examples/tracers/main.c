// Dye stirred by a ring of eddies that widens. Usage: tracers [side]
#include <stdio.h>
#include <stdlib.h>

#include "cloud.h"

int main(int argc, char **argv) {
  const int side = argc > 1 ? atoi(argv[1]) : 200;
  if (side < 1 || side > 40000) {
    fprintf(stderr, "the side must be from 1 to 40000\n");
    return 2;
  }
  struct cloud cloud = cloud_new(side);
  if (!cloud.positions) {
    fprintf(stderr, "there is no memory for %d tracers\n", cloud.count);
    return 1;
  }
  for (int step = 1; step <= 40; step++) {
    eddies_arrange(0.5 + 0.005 * step, 0.2);
    cloud_advance(&cloud, 0.02);
    if (step % 10 == 0)
      printf("step %d: spread %.8f\n", step, cloud_spread(&cloud));
  }
  cloud_free(&cloud);
  return 0;
}
