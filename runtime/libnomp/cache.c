/* On disk an entry is three blobs: its key, its contents, and the hash of the contents. */
#include "cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "settings.h"

enum { ABSENT_SIZE = -1, SECONDS_BETWEEN_TOUCHES = 3600 };

static int lock = -1;

/* Entries are code that will run, so only this user and root may have been able to write them. */
static bool is_private(const struct stat *status) {
  return (status->st_uid == geteuid() || status->st_uid == 0) && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static void warn_once(const char *problem) {
  static bool warned;
  if (!warned && !settings.frozen)
    say(WARNINGS,
        "nomp: warning: kernels are not being cached in %s: %s\nhelp: set NOMP_CACHE_DIR to a "
        "folder that you alone can write",
        settings.cache_dir, problem);
  warned = true;
}

bool cache_is_private(void) {
  struct stat status;
  if (stat(settings.cache_dir, &status) || is_private(&status))
    return true;
  warn_once("another user can write there");
  return false;
}

static bool make_folder(void) {
  char *path = formatted("%s/", settings.cache_dir);
  if (access(path, F_OK))
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
      *slash = '\0';
      mkdir(path, 0700);
    }
  free(path);
  return cache_is_private();
}

static enum lookup read_file(const char *name, struct text *contents) {
  if (!cache_is_private())
    return ABSENT;
  char *path = formatted("%s/%s", settings.cache_dir, name);
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  free(path);
  if (fd < 0)
    return ABSENT;
  struct stat status;
  bool usable =
      !fstat(fd, &status) && S_ISREG(status.st_mode) && is_private(&status) && text_read(contents, fd, 0);
  /* The cache is trimmed by age, so record the use. */
  if (usable && !settings.frozen && time(NULL) - status.st_mtime > SECONDS_BETWEEN_TOUCHES)
    futimens(fd, NULL);
  close(fd);
  return usable ? FOUND : UNUSABLE;
}

static bool write_file(const char *name, const void *bytes, size_t size) {
  if (settings.frozen || !make_folder())
    return false;
  struct rlimit limit; /* writing past it would kill the program */
  if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur) {
    warn_once(strerror(EFBIG));
    return false;
  }
  char *path = formatted("%s/%s", settings.cache_dir, name), *draft = formatted("%s.XXXXXX", path);
  int fd = private_descriptor(mkostemp(draft, O_CLOEXEC));
  bool written = fd >= 0 && write_all(fd, bytes, size);
  written = fd >= 0 && !close(fd) && written && !rename(draft, path);
  if (!written) {
    warn_once(strerror(errno));
    unlink(draft);
  }
  free(path);
  free(draft);
  return written;
}

/* How many names in a folder match `pattern`, which points at the last slash of `path`. */
static int64_t count_matches(const char *path, const char *pattern) {
  char *folder = formatted("%.*s/", (int)(pattern - path), path);
  DIR *listing = opendir(folder);
  free(folder);
  int64_t count = 0;
  for (struct dirent *entry; listing && (entry = readdir(listing));)
    count += !fnmatch(pattern + 1, entry->d_name, 0);
  if (listing)
    closedir(listing);
  return count;
}

static bool are_unchanged(struct reader files) {
  while (bytes_left(files) && !files.broken) {
    const char *path = read_blob(&files).at;
    int64_t size = read_word(&files), modified = read_word(&files);
    struct stat status;
    const char *pattern = strrchr(path, '/');
    if (pattern && pattern[1] == '*') {
      if (size != count_matches(path, pattern))
        return false;
      continue;
    }
    if (stat(path, &status) ? size != ABSENT_SIZE
                            : size != status.st_size ||
                                  modified != status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec)
      return false;
  }
  return !files.broken;
}

static bool is_equal(struct reader blob, const void *bytes, size_t size) {
  return bytes_left(blob) == size && (!size || !memcmp(blob.at, bytes, size));
}

static bool is_fresh(struct reader entry) {
  static struct text checked_toolchain; /* the same for most entries, so checked once */
  struct reader toolchain = read_blob(&entry);
  if (!is_equal(toolchain, checked_toolchain.data, checked_toolchain.size)) {
    if (!are_unchanged(toolchain))
      return false;
    checked_toolchain.size = 0;
    text_append(&checked_toolchain, toolchain.at, bytes_left(toolchain));
  }
  return are_unchanged(read_blob(&entry));
}

enum lookup cache_read(const char *name, const struct text *key, struct text *entry) {
  struct text file = {0};
  enum lookup outcome = read_file(name, &file);
  if (outcome == FOUND) {
    struct reader reader = {file.data, file.data + file.size, false};
    struct reader stored_key = read_blob(&reader), contents = read_blob(&reader);
    struct hash hash = hash_of(contents.at, bytes_left(contents));
    if (is_equal(stored_key, key->data, key->size) && is_equal(read_blob(&reader), hash.hex, sizeof hash) &&
        (settings.frozen || is_fresh(contents)))
      text_append(entry, contents.at, bytes_left(contents));
    else
      outcome = UNUSABLE;
  }
  text_free(&file);
  return outcome;
}

void cache_write(const char *name, const struct text *key, const struct text *entry) {
  struct text file = {0};
  struct hash hash = hash_of(entry->data, entry->size);
  append_blob(&file, key->data, key->size);
  append_blob(&file, entry->data, entry->size);
  append_blob(&file, hash.hex, sizeof hash);
  write_file(name, file.data, file.size);
  text_free(&file);
}

struct reader entry_plan(const struct text *entry) {
  struct reader reader = {entry->data, entry->data + entry->size, false};
  read_blob(&reader);
  read_blob(&reader);
  return reader;
}

char *cache_file_holding(const char *owner, const void *bytes, size_t size) {
  char *name = formatted("%s.%s.so", owner, hash_of(bytes, size).hex);
  struct text file = {0};
  bool ready = (read_file(name, &file) == FOUND && file.size == size && !memcmp(file.data, bytes, size)) ||
               write_file(name, bytes, size);
  char *path = ready ? formatted("%s/%s", settings.cache_dir, name) : NULL;
  text_free(&file);
  free(name);
  return path;
}

void cache_lock(const char *owner) {
  if (lock >= 0 || !make_folder())
    return;
  char *path = formatted("%s/%s.lock", settings.cache_dir, owner);
  lock = private_descriptor(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  free(path);
  while (lock >= 0 && flock(lock, LOCK_EX) && errno == EINTR)
    continue;
}

void cache_unlock(void) {
  if (lock < 0)
    return;
  flock(lock, LOCK_UN);
  close(lock);
  lock = -1;
}
