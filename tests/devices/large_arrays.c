// Variables that are too large for a work item or a thread's stack.
#include <stdio.h>

struct big {
  int count;
  double cells[80000];
};
static unsigned long out[7][700];

int main(void) {
  int n = 700, m = 300;
  unsigned long total = 0;
#pragma nomp update(to: out)
#pragma nomp for name("several") reduce(total, +)
  for (int i = 0; i < n; i++) {
    unsigned a[150000], b[100][30] = {{1, 2}, {3}};
    char bytes[5001];
    for (int j = 0; j < 150000; j++)
      a[j] = j ? a[j - 1] * 3 + i : 1;
    for (int j = 0; j < 5001; j++)
      bytes[j] = j ? (bytes[j - 1] + i) % 100 : 1;
    b[i % 100][i % 30] += 5;
    out[0][i] = a[i * 977 % 150000] + b[1][0] + b[i % 7][i % 3] + bytes[i * 7] + ((unsigned char *)b)[i];
    total += a[149999];
  }
#pragma nomp for name("record")
  for (int i = 0; i < 300; i++) {
    struct big s = {0};
    for (int j = 1; j < 80000; j += 1 + i % 3)
      s.cells[j] = s.cells[j - 1] + i, s.count++;
    out[1][i] = s.cells[i * 31 % 80000] + s.count;
  }
  for (m = 3; m < 400; m = m * 3 + 1) {
#pragma nomp for name("variable")
    for (int i = 0; i < n; i++) {
      unsigned long table[m][m + 1];
      for (int j = 0; j < m; j++)
        for (int k = 0; k <= m; k++)
          table[j][k] = j && k ? table[j - 1][k] + table[j][k - 1] : i + j + k;
      out[2][i] += table[m - 1][m] % 1000003;
    }
#pragma nomp for name("shared")
    for (int i = 0; i < 40; i++) {
      int square[m][m];
      for (int j = 0; j < m; j++)
        for (int k = 0; k < m; k++)
          square[j][k] = i + j * k;
      for (int j = 0; j < m; j++)
        out[3][i] += square[j][m - 1 - j];
    }
  }
#pragma nomp for name("in_order")
  for (int i = 1; i < 5; i++) {
    unsigned work[200000];
    for (int j = 0; j < 200000; j++)
      work[j] = j ? work[j - 1] * 5 + 1 : out[4][i - 1];
    out[4][i] = work[199999 - i];
  }
#pragma nomp for name("steered")
  for (int step = 0; step < 3; step++) {
    if (out[4][step] % 7 == 3)
      break;
    for (int i = 0; i < 50; i++) {
      unsigned work[140000];
      for (int j = 0; j < 140000; j++)
        work[j] = j ? work[j - 1] * 7 + i : out[5][i];
      out[5][i] = work[139999 - i];
    }
  }
#pragma nomp for name("triangle")
  for (int step = 1; step < 4; step++)
    for (int i = 0; i < step * 100; i++) {
      unsigned work[i * 500 + 1];
      for (int j = 0; j <= i * 500; j++)
        work[j] = j ? work[j - 1] * 9 + step : out[6][i];
      out[6][i] = work[i * 499];
    }
#pragma nomp update(from: out)
  for (int row = 0; row < 7; row++) {
    unsigned long hash = 0;
    for (int i = 0; i < n; i++)
      hash = hash * 31 + out[row][i];
    printf("%lu\n", hash);
  }
  printf("%lu\n", total);
}
