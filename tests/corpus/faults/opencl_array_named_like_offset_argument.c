// One array's name is another's with a suffix, as generated names might be.
#include <stdio.h>
static int edge[8], edge_offset[5], sum[4];
int main(void) {
  for (int k = 0; k < 8; k++) edge[k] = k;
  for (int i = 0; i < 5; i++) edge_offset[i] = 2 * i;
#pragma nomp update(to: edge, edge_offset, sum)
#pragma nomp for
  for (int i = 0; i < 4; i++)
    for (int k = edge_offset[i]; k < edge_offset[i + 1]; k++) sum[i] += edge[k];
#pragma nomp update(from: sum)
  printf("%d\n", sum[3]);
  return 0;
}
