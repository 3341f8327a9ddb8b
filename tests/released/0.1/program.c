// Kernels that between them hold each kind of IR node that a binary stores. It includes no header,
// so that its translation, program.i, builds on any machine.
int printf(const char *, ...);
double sqrt(double);

enum { N = 1000 };
struct particle {
  double position[2];
  unsigned char tag;
};
static struct particle particles[N];
static double speed[N], scaled[N];
static int steps[N], bins[8];

int main(void) {
  int n = N, rounds = 3;
  double total = 0;
#pragma nomp update(alloc: particles, speed, steps)
#pragma nomp update(to: bins)
#pragma nomp for name("place") grid_loop(i)
  for (int i = 0; i < n; i++) {
    const int offsets[3] = {2, -3, 5};
    particles[i].position[0] = offsets[i % 3] + 0.5 * i;
    particles[i].position[1] = -particles[i].position[0];
    particles[i].tag = i % 7 ? i : 0;
  }
#pragma nomp for name("measure") reduce("total", "+") jit("rounds")
  for (int i = 0; i < n; i++) {
    double squares = 0;
    for (int r = 0; r < rounds; r++)
      for (int d = 0; d < 2; d++) squares += particles[i].position[d] * particles[i].position[d];
    speed[i] = sqrt(squares);
    total += speed[i];
  }
#pragma nomp for name("collatz") independent("i")
  for (int i = 0; i < n; i++) {
    int count = 0;
    for (long x = i + 1; x != 1; count++) {
      if (count == 90) break;
      x = x & 1 ? 3 * x + 1 : x / 2;
    }
    steps[i] = count + particles[i].tag;
#pragma nomp atomic
    bins[count % 8]++;
  }
#pragma nomp update(from: speed, steps, bins)
#pragma nomp update(free: particles, speed, steps, bins)

  int tickets = 0;
#pragma acc parallel loop copyin(speed) copyout(scaled) copy(tickets)
  for (int i = 0; i < n; i++) {
    int mine;
#pragma acc atomic capture
    mine = tickets++;
    scaled[i] = mine < n ? 2 * speed[i] : 0;
  }
  printf("%.6f %.6f %d %d %d %d\n", total, scaled[N - 1], steps[26], steps[N - 1], bins[2], tickets);
}
