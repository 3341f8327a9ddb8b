// With no `reduce`, an accumulation may be shared out only where that changes nothing: not a load that C
// skips, not a lossy conversion of the total, and not which zero or NaN an extremum ends with.
#include <math.h>
#include <stdio.h>

#define N 100000
static double a[N], peaks[4];
static int at[N], results[4] = {0, 1, -1, 0};

int main(int argc, char **argv) {
  const int n = N - argc;
  for (int i = 0; i < N; i++) at[i] = i * 31 % 17, a[i] = i < 70000 ? -1 : i == 70000 ? -0.0 : 0.0;
  at[50] = -5;
#pragma nomp update(to: a, at, results)
#pragma nomp for
  for (int i = 0; i < n; i++)
    if (at[i] > results[0] && a[at[i]] < 0) results[0] = at[i];
#pragma nomp for
  for (int i = 0; i < n; i++) results[1] = results[1] && i < 40 && a[at[i] - (i > 40)] < 0;
#pragma nomp for
  for (int i = 0; i < n; i++)
    if ((long)at[i] > (unsigned)results[2]) results[2] = at[i];
#pragma nomp for
  for (int i = 0; i < n; i++) results[3] = (int)(float)results[3] + at[i] * 1001;
#pragma nomp update(from: results)
  printf("%d %d %d %d\n", results[0], results[1], results[2], results[3]);

  for (int round = 0; round < 4; round++) {
    a[10] = round == 1 ? NAN : round == 2 ? 7 : -1;
    peaks[0] = peaks[1] = round == 3 ? NAN : -9;
#pragma nomp update(to: a, peaks)
#pragma nomp for
    for (int i = 0; i < n; i++)
      if (a[i] > peaks[0]) peaks[0] = a[i];
#pragma nomp for
    for (int i = 0; i < n - 30000 * (round == 1); i++) peaks[1] = peaks[1] > a[i] ? peaks[1] : a[i];
#pragma nomp update(from: peaks)
    for (int k = 0; k < 2; k++) printf("%s%g\n", signbit(peaks[k]) ? "minus" : "plus", fabs(peaks[k]));
  }
  return 0;
}
