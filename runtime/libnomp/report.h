/* A file for the user that appears whole or not at all. */
#pragma once

#include "support.h"

struct report {
  const char *what;
  char *path, *draft; /* without a draft, it is written through, as /dev/stderr or a link must be */
  int fd, error;
  bool is_shown; /* the draft has taken the file's place, and goes on growing there */
};

int report_open(struct report *report, const char *what, const char *path);
void report_write(struct report *report, const struct text *text);
/* Adds `text`, which it changes. A draft is shown at once, whole thanks to `ending`, which the next write replaces. */
void report_extend(struct report *report, struct text *text, const char *ending);
/* Says so if anything failed. */
void report_close(struct report *report);
