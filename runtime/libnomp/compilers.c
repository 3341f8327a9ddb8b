/* Which compiler the environment picks for kernels, found without running it or Python. */
#include <glob.h>
#include <unistd.h>

#include "backend.h"
#include "cache.h"
#include "python.h"

static const char *variable(const char *name, const char *otherwise) {
  const char *value = getenv(name);
  return value && *value ? value : otherwise;
}

static bool name_executable(struct text *choice, const char *folder, const char *name) {
  char *path = *name == '/' ? formatted("%s", name) : formatted("%s/%s", folder, name);
  char *real = access(path, X_OK) ? NULL : realpath(path, NULL);
  bool found = real;
  if (found) /* one file may be several compilers, as ccache is */
    text_printf(choice, "%s %s", strrchr(path, '/') + 1, real);
  free(path);
  free(real);
  return found;
}

static void name_c_compiler(struct text *choice) {
  const char *name = variable("NOMP_KERNEL_CC", "cc");
  char *folders = strchr(name, '/') ? formatted(".") : formatted("%s:/bin:/usr/bin", variable("PATH", ""));
  char *rest, *folder = strtok_r(folders, ":", &rest);
  while (folder && !name_executable(choice, folder, name))
    folder = strtok_r(NULL, ":", &rest);
  free(folders);
}

static void name_nvrtc_folders(struct text *choice) {
  struct text folders = {0};
  static const char *const roots[] = {"CUDA_HOME", "CUDA_PATH"};
  for (size_t k = 0; k < COUNT(roots); k++)
    if (variable(roots[k], NULL))
      text_printf(&folders, "%s/lib64:%s/lib:", getenv(roots[k]), getenv(roots[k]));
  text_printf(&folders, "%s:", variable("LD_LIBRARY_PATH", ""));
  for (char *rest, *folder = strtok_r(folders.data, ":", &rest); folder;
       folder = strtok_r(NULL, ":", &rest)) {
    char *pattern = formatted("%s/libnvrtc.so*", folder);
    glob_t found = {0};
    if (!glob(pattern, GLOB_NOSORT, NULL, &found))
      text_printf(choice, "%s:", folder);
    globfree(&found);
    free(pattern);
  }
  text_free(&folders);
}

void name_compiler(struct text *choice, const char *backend_name) {
  if (!strcmp(backend_name, cpu_backend.name))
    name_c_compiler(choice);
  else if (!strcmp(backend_name, cuda_backend.name))
    name_nvrtc_folders(choice);
}

char *nomp_name_compiler(const char *backend_name) {
  struct text choice = {0};
  name_compiler(&choice, backend_name);
  return choice.data;
}
