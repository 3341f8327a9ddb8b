#include "progress.h"

#include <unistd.h>

#include "settings.h"

enum { QUIET_SECONDS = 2 };

static struct {
  const char *name;
  int count;
  double began, spent;
  bool is_waiting, is_shown, was_announced;
} progress;

/* At a higher verbosity each compilation has a line of its own. */
static bool is_watched(void) {
  if (settings.verbose != WARNINGS || !isatty(STDERR_FILENO))
    return false;
  pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground <= 0 || foreground == getpgrp();
}

static void print(const char *text) { write_all(STDERR_FILENO, text, strlen(text)); }

void progress_begin(const char *name) {
  progress_end();
  progress.began = now();
  progress.count += name != NULL;
  progress.is_waiting = true;
  progress.name = name;
  progress_show();
}

void progress_show(void) {
  double seconds = progress.spent + now() - progress.began;
  if (!progress.is_waiting || seconds < QUIET_SECONDS || !is_watched())
    return;
  const char *terminal = getenv("TERM"), *name = progress.name;
  if (terminal && !strcmp(terminal, "dumb")) {
    if (!progress.was_announced)
      print("nomp: compiling kernels, which later runs take from the cache\n");
    progress.was_announced = true;
    return;
  }
  /* The cursor goes back to where it was, and the line does not wrap, so the program's own text stays. */
  char *line = formatted("\0337\033[?7lnomp: compiling kernel %d%s%s (%.0f s; later runs use the cache)"
                         "\033[K\033[?7h\0338",
                         progress.count + !name, name ? ", " : "", name ? name : "", seconds);
  print(line);
  free(line);
  progress.is_shown = true;
}

void progress_hide(void) {
  if (progress.is_shown)
    print("\033[K");
  progress.is_shown = false;
}

void progress_end(void) {
  if (progress.is_waiting)
    progress.spent += now() - progress.began;
  progress.is_waiting = false;
  progress_hide();
}
