// Over many threads, NaN and untouched flags give what every order gives.
// parallel: extremes bins
#include <math.h>
#include <stdio.h>

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
enum { N = 100000 };

static float lost[N], ramp[N];

int main(void) {
  for (int i = 0; i < N; i++)
    lost[i] = NAN, ramp[i] = i % 1000;
#pragma nomp update(to: lost, ramp)
  float least = 0, unset = NAN, untouched = NAN, ignoring = 3, peaks[3] = {1, 1, NAN};
  int status = 5, healthy = 7, seen = 9, flags[3] = {4, 4, 4};
#pragma nomp for name("extremes") reduce(least, "min") reduce(unset, "max") reduce(untouched, "max") \
    reduce(ignoring, "max") reduce(status, "||") reduce(healthy, "&&") reduce(seen, "||")
  for (int i = 0; i < N; i++) {
    least = MIN(least, lost[i]);
    unset = MAX(unset, ramp[i]);
    ignoring = MAX(lost[i], ignoring);
    seen = seen || ramp[i] < 0;
    if (ramp[i] < 0) {
      untouched = MAX(untouched, ramp[i]);
      status = 1;
      healthy = 0;
    }
  }
#pragma nomp for name("bins") reduce(peaks[0, 3], "max") reduce(flags[0, 3], "||")
  for (int i = 0; i < N; i++) {
    peaks[i % 2] = MAX(peaks[i % 2], i % 2 ? lost[i] : ramp[i]);
    flags[i % 2] = flags[i % 2] || ramp[i] < 0;
  }
  printf("%d %g %d %g\n", isnan(least) != 0, unset, isnan(untouched) != 0, ignoring);
  printf("%g %d %d\n", peaks[0], isnan(peaks[1]) != 0, isnan(peaks[2]) != 0);
  printf("%d %d %d %d %d\n", status, healthy, seen, flags[1], flags[2]);
  return 0;
}
