/* Find an OpenCL loader: the program's own (as under oclgrind), the system's, or pyopencl's. */
#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>

#include "backend.h"
#include "opencl_api.h"
#include "settings.h"

#define AS_NAME(result, name, ...) #name "\0"

/* The path of some file in the folder that matches `wanted` but not `unwanted`, or NULL. */
static char *find_file(const char *folder, const char *wanted, const char *unwanted) {
  DIR *listing = opendir(folder);
  char *path = NULL;
  for (struct dirent *file; listing && !path && (file = readdir(listing));)
    if (!fnmatch(wanted, file->d_name, 0) && fnmatch(unwanted, file->d_name, 0))
      path = formatted("%s/%s", folder, file->d_name);
  if (listing)
    closedir(listing);
  return path;
}

static bool has_file(const char *folder, const char *wanted, const char *unwanted) {
  char *path = find_file(folder, wanted, unwanted);
  bool found = path;
  free(path);
  return found;
}

/* Loading PoCL takes longer than many programs run, so look for a GPU's device file and another driver. */
bool opencl_may_have_gpu(void) {
  static const char *const device_files[] = {"kfd", "nvidiactl", "dxg", "mali*", "kgsl*"};
  bool hardware = has_file("/dev/dri", "renderD*", "");
  for (size_t k = 0; k < COUNT(device_files) && !hardware; k++)
    hardware = has_file("/dev", device_files[k], "");
  return hardware && (getenv("OCL_ICD_VENDORS") || getenv("OCL_ICD_FILENAMES") ||
                      has_file("/etc/OpenCL/vendors", "*.icd", "pocl*"));
}

static bool has_platform(void *library, struct opencl_functions *functions) {
  unsigned platforms = 0;
  return !bind_symbols(library, OPENCL_FUNCTIONS(AS_NAME), functions) &&
         !functions->clGetPlatformIDs(0, NULL, &platforms) && platforms;
}

static void *open_pyopencl_loader(void) {
  char *packages = installed_packages(), *home = formatted("%s/pyopencl", packages);
  char *folder = formatted("%s/.libs", home), *path = find_file(folder, "libOpenCL*", "");
  if (path) /* how that loader finds the drivers that pip put beside it */
    setenv("PYOPENCL_HOME", home, 0);
  void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
  free(packages);
  free(home);
  free(folder);
  free(path);
  return library;
}

int opencl_bind(struct opencl_functions *functions) {
  provide_pocl_cache();
  if (has_platform(RTLD_DEFAULT, functions))
    return 0;
  void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library && has_platform(library, functions))
    return 0;
  if ((library = open_pyopencl_loader()) && has_platform(library, functions))
    return 0;
  return fail(NOMP_OPENCL_FAILURE, "no OpenCL driver was found; install the device's own, or for the CPU "
                                   "`pip install 'pyopencl[pocl]'`");
}
