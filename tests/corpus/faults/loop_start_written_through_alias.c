// A loop's first value is read once, even if the body then changes that element through another pointer.
#include <stdio.h>

static void resume(const int *first, int *progress) {
#pragma nomp for
  for (int task = 0; task < 1; task++) {
    int trips = 0;
    for (int j = first[0]; j < 8; j++) {
      progress[0] = j + 1;
      trips++;
    }
    progress[1] = trips;
  }
}

int main(void) {
  int state[2] = {2};
#pragma nomp update(to: state)
  resume(state, state);
#pragma nomp update(from: state)
  printf("%d %d\n", state[0], state[1]);
  return 0;
}
