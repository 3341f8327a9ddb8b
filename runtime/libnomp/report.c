#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static bool names_descriptor(const char *path, int fd) {
  struct stat named, opened;
  return !stat(path, &named) && !fstat(fd, &opened) && named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

/* Opening /dev/stdout anew would empty the file that it is redirected to, and write over what the program prints. */
static int open_through(const char *path) {
  for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
    if (names_descriptor(path, fd))
      return dup(fd);
  return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

static int open_draft(const char *draft) { return open(draft, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666); }

int report_open(struct report *report, const char *what, const char *path) {
  struct stat status;
  char *draft = lstat(path, &status) || S_ISREG(status.st_mode) ? formatted("%s.%d.draft", path, getpid()) : NULL;
  int fd = draft ? open_draft(draft) : open_through(path);
  if (fd < 0) {
    int failed = fail(NOMP_USER_INPUT_IS_INVALID, "cannot write the %s %s: %s", what, path, strerror(errno));
    free(draft);
    return failed;
  }
  *report = (struct report){what, formatted("%s", path), draft, private_descriptor(fd), 0, false};
  return 0;
}

void report_write(struct report *report, const struct text *text) {
  if (!report->error && !write_all(report->fd, text->data, text->size))
    report->error = errno;
}

void report_extend(struct report *report, struct text *text, const char *ending) {
  if (report->draft)
    text_append(text, ending, strlen(ending));
  report_write(report, text);
  if (!report->draft || report->error)
    return;
  lseek(report->fd, -(off_t)strlen(ending), SEEK_CUR);
  report->is_shown = report->is_shown || !rename(report->draft, report->path);
}

/* Another process, such as one that the program ran, has put its report in this one's place. The last to end wins. */
static void draft_again(struct report *report) {
  int shown = report->fd;
  report->is_shown = false;
  ssize_t sent = report->fd = open_draft(report->draft);
  for (off_t at = 0; sent >= 0 && (sent = sendfile(report->fd, shown, &at, 1 << 30));)
    continue;
  report->error = sent < 0 ? errno : 0;
  close(shown);
}

void report_close(struct report *report) {
  if (report->is_shown && !report->error && !names_descriptor(report->path, report->fd))
    draft_again(report);
  if (close(report->fd) && !report->error)
    report->error = errno;
  if (!report->error && report->draft && !report->is_shown && rename(report->draft, report->path))
    report->error = errno;
  if (report->error)
    say(ERRORS, "nomp: error: cannot write the %s %s: %s", report->what, report->path, strerror(report->error));
  if (report->error && report->draft)
    unlink(report->is_shown ? report->path : report->draft);
  free(report->draft);
  free(report->path);
}
