// Wraps each angle into [0, 2 pi) with a while loop, once at the start and again after every step.
#include <stdio.h>

#define N 100000
static double angle[N], speed[N];

int main(void) {
  const double turn = 6.283185307179586;
  int steps = 20;
  for (int i = 0; i < N; i++) {
    angle[i] = i % 100;
    speed[i] = i % 50;
  }
#pragma nomp update(to: angle, speed)
#pragma nomp for
  for (int i = 0; i < N; i++) {
    double x = angle[i];
    while (x >= turn)
      x -= turn;
    for (int t = 0; t < steps; t++) {
      x += speed[i];
      while (x >= turn)
        x -= turn;
    }
    angle[i] = x;
  }
#pragma nomp update(from: angle)
  int outside = 0;
  for (int i = 0; i < N; i++)
    outside += angle[i] >= turn;
  printf("%d %.6f\n", outside, angle[49]);
  return 0;
}
