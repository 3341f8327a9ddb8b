"""Build libnomp, a plain shared library, into the package. The rest is in pyproject.toml."""

import compileall
import hashlib
import os
import runpy
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

SOURCES = Path("runtime/libnomp")
FOLDERS = ("annotations", "codegen", "domains", "frontend", "grammar", "kernel", "runtime")


def build_digest() -> str:
    """Stands for this version of nomp in cache keys."""
    digest = hashlib.sha256()
    for path in sorted(path for folder in FOLDERS for path in Path(folder).rglob("*")):
        if path.suffix in (".py", ".c", ".h", ".lark", ".nomp", ".j2"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:32]


def packages() -> list[str]:
    """setuptools cannot discover packages inside folders that are mapped to other names."""
    folders = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    return [
        *folders,
        *(f"{name}.{each}" for name, folder in folders.items() for each in find_packages(folder)),
    ]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def write_archives(compiling: list[str], whole: Path, library: Path) -> None:
    """libnomp for `-static`: beside a shared C library, and with `static/loader.c` in place of the loader.

    Its hidden names become local, so that they cannot clash with a program's.
    """
    objcopy, ar, nm = (
        subprocess.check_output([*compiling, f"-print-prog-name={name}"], text=True).strip()
        for name in ("objcopy", "ar", "nm")
    )
    folder = library.parent
    renamed, static, member = (whole.with_name(name) for name in ("renamed.o", "static.o", "member.o"))
    exported, archived = (
        {line.split()[0] for line in subprocess.check_output(command, text=True).splitlines()}
        for command in ([nm, "-PD", "--defined-only", library], [nm, "-P", "--defined-only", whole])
    )
    wrappable = (exported & archived) - {"clock"}  # see clocks.c
    wrapped = sorted(name for name in wrappable if not name.startswith(("nomp_", "_")))
    (folder / "libnomp-static.wrapped").write_text("\n".join(wrapped))
    renaming = [f"--redefine-sym={name}=__wrap_{name}" for name in wrapped]
    renaming += [f"--redefine-sym={name}=static_{name}" for name in ("dlopen", "dlsym", "dlerror", "dladdr")]
    run(objcopy, *renaming, whole, renamed)
    run(*compiling, "-r", "-nostdlib", renamed, SOURCES / "static/loader.c", "-o", static)
    for name, source in (("libnomp-embedded.a", whole), ("libnomp-static.a", static)):
        run(objcopy, "--localize-hidden", "--strip-debug", source, member)
        run(ar, "rcs", folder / name, member)


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return f"{fullname.replace('.', '/')}.so"

    def run(self) -> None:
        in_checkout = self.inplace or self.editable_mode
        folder = Path("runtime/lib") if in_checkout else Path(self.build_lib, "nomp/runtime/lib")
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"libnomp.so.{os.getpid()}"
        generated = Path(self.build_temp)
        generated.mkdir(parents=True, exist_ok=True)
        plan_format, mapped = map(runpy.run_path, ("runtime/plan_format.py", "kernel/ir/mapped.py"))
        (generated / "plan_format.h").write_text(plan_format["c_header"](mapped))
        compiler, flags = shlex.split(os.environ.get("CC", "cc")), shlex.split(os.environ.get("CFLAGS", ""))
        compiling = [
            *compiler,
            *("-std=gnu11", "-O2", "-g", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-Iruntime/include"),
            f"-I{generated}",
            *("-fPIC", "-fvisibility=hidden", f'-DNOMP_BUILD="{build_digest()}"', *flags),
            "-fno-lto",  # objcopy must see the symbols
        ]
        whole = generated / "libnomp.o"
        run(*compiling, "-r", "-nostdlib", *self.extensions[0].sources, "-o", whole)
        # Exit handlers and OpenMP's threads outlive a `dlclose`.
        naming = "-Wl,-soname,libnomp.so,-z,nodelete"
        run(*compiler, "-shared", "-pthread", naming, *flags, whole, "-o", draft, "-ldl", "-lm")
        write_archives(compiling, whole, draft)
        draft.replace(folder / "libnomp.so")  # running programs keep the old one
        if in_checkout:  # elsewhere, the library finds Python from its own place
            (folder / "editable-python").write_text(sys.executable)
            (folder / "editable-packages").write_text(sysconfig.get_path("platlib"))
            # pip compiles an ordinary install. Without bytecode, every command starts half a second later.
            for name in (*FOLDERS, "lint", "nomp"):
                compileall.compile_dir(name, quiet=1)


class AnyPythonWheel(bdist_wheel):
    """libnomp does not link Python, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    packages=packages(),
    ext_modules=[Extension("nomp.runtime.lib.libnomp", sorted(map(str, SOURCES.glob("*.c"))))],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": AnyPythonWheel},
)
