// A knapsack's columns are independent within a row, but loopy moves them outside the rows.
// refuses: possible-dependence
#include <stdio.h>
#define N 400
#define W 20000
static int best[N][W];
static unsigned char weight[N];
int main(void) {
  for (int i = 0; i < N; i++) weight[i] = 1 + i * 37 % 250;
#pragma nomp update(to: best, weight)
#pragma nomp for blocks(j)
  for (int i = 1; i < N; i++)
    for (int j = 256; j < W; j++) {
      int take = best[i - 1][j - weight[i]] + i % 17;
      best[i][j] = take > best[i - 1][j] ? take : best[i - 1][j];
    }
#pragma nomp update(from: best)
  long t = 0;
  for (int j = 0; j < W; j++) t += best[N - 1][j];
  printf("%ld\n", t);
}
