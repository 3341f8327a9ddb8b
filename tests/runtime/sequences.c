/* Launches that wait, and all that may come between them. The first argument picks what. */
#include <dlfcn.h>
#include <fenv.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef _NOMP
#include <nomp.h>
#else
#define nomp_device_ptr(host) (host)
#endif

static int n;
static double *x, *y;
static struct pair { double first, second; } *pairs;

static void scale(double *to, const double *from, double by) {
#pragma nomp for name("scale")
  for (int i = 0; i < n; i++) to[i] = from[i] * by;
}

static void add(double *to, const double *from) {
#pragma nomp for name("add")
  for (int i = 0; i < n; i++) to[i] += from[i];
}

static double total(const double *values) {
  double sum = 0;
#pragma nomp for name("total") reduce("sum", "+")
  for (int i = 0; i < n; i++) sum += values[i];
  return sum;
}

static void follow(void) {
#pragma nomp for name("store")
  for (int i = 0; i < n; i++) pairs[i].first = x[i];
  const double *third = &pairs[2].first;
#pragma nomp for name("spread")
  for (int i = 0; i < n; i++) y[i] = pairs->first + *third;
}

static void print(void) {
#pragma nomp update(from: x[0, n], y[0, n])
  printf("%.17g %.17g\n", x[1], x[n - 1]);
  for (int i = 0; i < n; i += n / 16) printf("%.17g\n", y[i]);
}

static void *print_on_thread(void *unused) { return print(), unused; }
static void *add_on_thread(void *unused) { return add(y, x), unused; }

static void on_thread(void *(*work)(void *)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}

static void print_in_child(void) {
  fflush(stdout);
  if (!fork())
    print(), exit(0);
  wait(NULL);
}

static void read_a_clock(int which) {
  if (which == 0) clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
  if (which == 1) timespec_get(&(struct timespec){0}, TIME_UTC);
  if (which == 2) gettimeofday(&(struct timeval){0}, NULL);
  if (which == 3) clock();
  if (which == 4) omp_get_wtime();
}

static void on_signal(int number) { (void)number, read_a_clock(0); }

static void call_driver(void) { ((long (*)(void))dlsym(dlopen(getenv("DRIVER"), RTLD_NOW), "enter"))(); }

#define IS(name) !strcmp(argv[1], name)

int main(int argc, char **argv) {
  n = argc > 2 ? atoi(argv[2]) : 1000;
  x = malloc(n * sizeof *x), y = calloc(n, sizeof *y), pairs = calloc(n, sizeof *pairs);
  for (int i = 0; i < n; i++) x[i] = 1 + i / 7.0;
#pragma nomp update(to: x[0, n], y[0, n], pairs[0, n])
  const double *on_device = NULL;
  for (int step = 0; step < (IS("tiny") ? 2000 : 40); step++) {
    if (IS("tiny")) {
      add(y, x);
      continue;
    }
    const int is_late = step == 30;
    scale(y, x, 0.1 / (1 + step));
    if (IS("clocks")) read_a_clock(step % 5);
    if (IS("signal")) signal(SIGUSR1, on_signal), raise(SIGUSR1);
    if (IS("driver")) call_driver();
    if (IS("fork") && is_late) print_in_child();
    if (IS("reader") && is_late) on_thread(print_on_thread);
    if (IS("launcher") && is_late) on_thread(add_on_thread);
    if (IS("exit") && is_late) atexit(print), exit(0);
    if (IS("unmapped") && is_late) add(x, calloc(n, sizeof *x));
    if (IS("pointer") && is_late) on_device = nomp_device_ptr(y);
    if (on_device) printf("%.17g\n", on_device[3]);
    if (IS("rounding") && is_late) {
      fesetround(FE_UPWARD);
#pragma nomp sync
      fesetround(FE_TONEAREST);
      print();
      return 0;
    }
    add(x, y);
    if (IS("clocks")) read_a_clock(step % 5);
    if (IS("signal")) signal(SIGUSR1, on_signal), raise(SIGUSR1);
    if (IS("driver")) call_driver();
    if (IS("field")) follow(), add(x, y), scale(x, x, 0.25);
    if (IS("sum")) printf("%.17g\n", total(x));
  }
  print();
}
